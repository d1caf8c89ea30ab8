package pin

import (
	"slices"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Review compares a pin with all that its server lists now.
type Review struct {
	// Changes are those for which the proxy withholds something, and whatever is gone.
	Changes []tooldiff.Change

	pin           *Pin
	before, after toollist.Listing
}

// Review takes what the server lists, with its secrets. The result holds none.
func (p *Pin) Review(live toollist.Listing) Review {
	var after []toollist.Item
	passing := map[string]bool{} // resources that hold without being pinned
	for _, i := range live.All() {
		i.Server = ""
		same, holds := p.match(i)
		if same != nil {
			i = mask.Masker{}.Listing(toollist.Of(*same)).All()[0]
		} else {
			i = p.masked(i)
		}
		after, passing[i.Name] = append(after, i), holds
	}
	r := Review{pin: p, before: mask.Masker{}.Listing(p.own), after: toollist.Of(after...)}
	r.after.Offers = live.Offers
	r.Changes = slices.DeleteFunc(tooldiff.Compare(r.before, r.after), func(c tooldiff.Change) bool {
		holds, listed := passing[c.Tool]
		return isHarmless(c) || c.Of == toollist.Resource.Noun && (holds || !listed)
	})
	return r
}

// Accept returns the pin's file with the chosen changes made, and the changes that are left.
func (r Review) Accept(chosen func(tooldiff.Change) bool) (file toollist.Listing, left []tooldiff.Change) {
	left = slices.DeleteFunc(slices.Clone(r.Changes), chosen)
	own := r.after
	if len(left) > 0 || own.Offers == nil {
		isAccepted := func(i toollist.Item) bool {
			return slices.ContainsFunc(r.Changes, func(c tooldiff.Change) bool { return c.IsOf(i) && chosen(c) })
		}
		own = toollist.Of(slices.Concat(
			slices.DeleteFunc(r.before.All(), isAccepted),
			slices.DeleteFunc(r.after.All(), func(i toollist.Item) bool { return !isAccepted(i) }))...)
		own.Offers = r.before.Offers
	}
	own = toollist.Listing{Tools: slices.Clone(own.Tools), Items: slices.Clone(own.Items), Offers: own.Offers}
	own.SetServer(r.pin.server)

	file = toollist.Of(slices.DeleteFunc(r.pin.file.All(), func(i toollist.Item) bool { return i.Server == r.pin.server })...)
	file.Offers, file.Names = r.pin.file.Offers, r.pin.file.Names
	file.Add(own)
	return mask.Masker{}.Listing(file), left
}
