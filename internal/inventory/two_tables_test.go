package inventory

import "testing"

func TestATableAboveAWiderOneIsNotTakenForTitles(t *testing.T) {
	for _, first := range []string{"name,password\nr1,hunter2\n\n", "Name\nr1\n", "user,password,remark,owner\nr1,hunter2,x,y\nSwitches\n"} {
		told := refusal(t, csv(first+"name,password,site\nr2,b,berlin"))
		contains(t, told, "fleet.csv", "second header", "line 1")
		keepsSecret(t, told)
	}
}

func TestTitlesThatHaveHeadingsAreNotTakenForATable(t *testing.T) {
	for _, titles := range []string{"Devices\nBerlin\n", "Name,Ann,Site,Berlin\nDate,today\n", "Name,Fleet\nBerlin\n", "Name,Password\n"} {
		contains(t, notes(accepted(t, csv(titles+"name,password,site\nr2,b,berlin"))), "skipped, above the header")
	}
}
