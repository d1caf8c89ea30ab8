package gosdk

// Decoy is the name of the tool that comes and goes to send list_changed.
var Decoy = decoy
