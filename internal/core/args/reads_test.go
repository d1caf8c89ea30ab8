package args

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestMemberAgreesWithEqualFold(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 0)), []rune("sSſkK\u212aaA!éÉ")
	word := func() string {
		w := make([]rune, random.IntN(4))
		for i := range w {
			w[i] = letters[random.IntN(len(letters))]
		}
		return string(w)
	}
	for range 2000 {
		var reads Reads
		keys := make([]string, random.IntN(6))
		for i := range keys {
			keys[i] = word()
			reads.Add([]Step{{keys[i], ByKey}}, Value)
		}
		for range 50 {
			key := word()
			wantAlike := slices.ContainsFunc(keys, func(read string) bool { return read != key && strings.EqualFold(read, key) })
			var c checker
			found := c.among(reads.root.near(key), key, nil)
			alike := c.err != nil
			if (found != nil && found.step.Key == key) != slices.Contains(keys, key) || alike != wantAlike {
				t.Fatalf("%q among %q: got %v, and alike is %v", key, keys, found, alike)
			}
		}
	}
}
