package cases

import (
	"reflect"
	"testing"
)

func TestParseReadsEveryDirective(t *testing.T) {
	got, err := Parse(`-- A comment.
--@ allow rebuild
--@ setup
CREATE TABLE t (
  n int);
--@ summary s full
TABLE t
--@ refused r random
SELECT random()
--@ step unchecked
--@ step
DELETE FROM t
--@ needs 17`)
	want := Case{AllowRebuild: true, Needs: 17, Sections: []Section{
		{Verb: Setup, Line: 3, Body: "CREATE TABLE t (\n  n int);\n"},
		{Verb: Summary, Line: 6, Body: "TABLE t\n", Name: "s", MayBeFull: true},
		{Verb: Refused, Line: 8, Body: "SELECT random()\n", Name: "r", Word: "random"},
		{Verb: Step, Line: 10, Unchecked: true},
		{Verb: Step, Line: 11, Body: "DELETE FROM t\n"},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestParseRejectsMistakes(t *testing.T) {
	for _, text := range []string{"", "--@ \n", "--@ stpe\n", "--@ step twice\n", "--@ summary\n", "--@ refused r\n", "--@ needs more\n--@ step\n"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}
