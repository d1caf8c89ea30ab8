package match

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/text/unicode/norm"
)

func TestGlob(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"a", "a", true}, {"a", "ab", false}, {"*", "", true}, {"a*b*c", "abbc", true},
		{"a*a", "a", false}, {"a?", "ab", false}, {"*b", "a/b", true},
	} {
		if got := Glob(c.pattern, c.name); got != c.want {
			t.Errorf("Glob(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}

func TestFold(t *testing.T) {
	for _, pair := range [][2]string{
		{".SSH", ".ssh"}, {"Vertra\u0308ge", "VERTR\u00c4GE"}, {"Stra\u00dfe", "STRASSE"}, {"\u212aeys", "keys"},
		{".s\u017fh", ".ssh"}, {"\ufb01les", "files"}, {".g\u200cit", ".git"}, {"\u03c2", "\u03a3"}, {"\uff41", "A"}, {"\ud55c", "\u1112\u1161\u11ab"},
	} {
		if Fold(pair[0]) != Fold(pair[1]) {
			t.Errorf("%+q and %+q fold to %+q and %+q", pair[0], pair[1], Fold(pair[0]), Fold(pair[1]))
		}
	}
	if Fold("Vertr\u00e4ge") == Fold("Vertrage") || Fold("日本") == Fold("中国") {
		t.Error("different names fold alike")
	}
}

func TestFoldAgreesWithUnicode(t *testing.T) {
	var pool []rune
	for r := range rune(0x20000) {
		if p := norm.NFD.PropertiesString(string(r)); p.Decomposition() != nil || p.CCC() != 0 {
			pool = append(pool, r)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		text := "a"
		for range 4 {
			text += string(pool[random.IntN(1+random.IntN(len(pool)))])
		}
		if Fold(text) != Fold(norm.NFD.String(text)) || Fold(text) != Fold(norm.NFC.String(text)) {
			t.Fatalf("the normal forms of %+q fold differently", text)
		}
	}
}
