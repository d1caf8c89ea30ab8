package adapter

// QuestionID is the key of the guard's [Question] in inputRequests, and of its [Answer] in inputResponses.
const QuestionID = "callgate/approval"

// A Question asks a person to approve a call. It encodes as the params of elicitation/create.
type Question struct {
	Message string         `json:"message"`
	Schema  map[string]any `json:"requestedSchema"`
}

// An Answer is what the client made of a [Question]. It decodes from the result of
// elicitation/create. A yes is the action "accept" with the content {"approve": true}.
type Answer struct {
	Action  string `json:"action"`
	Content any    `json:"content,omitempty"`
}
