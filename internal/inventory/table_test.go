package inventory

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"weir/internal/testkit"
)

const (
	fleetHeader = "name,password,site,tenant,role,allow,location\n"
	fleetRow1   = "router-1,s3cret pä,berlin,acme,routers,net/#,Zürich\n"
	fleetRow2   = "007,,oslo,default,,,Oslo\n"
	fleet       = fleetHeader + fleetRow1 + fleetRow2
)

func TestEveryWayOfSavingATableGivesTheSameDevices(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(fleet, ",", "\t"))
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(fleet) }
	for name, content := range map[string]string{
		"clean":                    fleet,
		"semicolons":               replace(",", ";"),
		"tabs":                     replace(",", "\t"),
		"sep line":                 "sep=;\r\n" + replace(",", ";"),
		"sep line of its own kind": "sep=!\n" + replace(",", "!"),
		"UTF-8 mark":               "\uFEFF" + fleet,
		"UTF-16LE":                 utf16(unicode.LittleEndian),
		"UTF-16BE":                 utf16(unicode.BigEndian),
		"Latin-1 in another cell":  replace("ü", "\xfc"),
		"CRLF":                     replace("\n", "\r\n"),
		"CR":                       replace("\n", "\r"),
		"no last line end":         strings.TrimSpace(fleet),
		"all quoted":               strings.TrimSuffix(`"`+replace(",", `","`, "\n", "\"\n\""), `"`),
		"space after separators":   replace(",", ", "),
		"aligned":                  replace(",", "  , "),
		"padding around quotes":    replace("berlin", ` "berlin" `),
		"no-break spaces":          replace("berlin", "berlin\u00a0"),
		"titles":                   "Fleet, March\n\nUser,alice\nSite;Berlin\nLogin,,,Rights,,,\n" + fleet,
		"title with an open quote": "\"Our fleet\n" + fleet,
		"empty rows":               "\n,,,\n" + fleetHeader + "  \n" + fleetRow1 + ",,,,,,\n" + fleetRow2 + ",,,,,,\n\n",
		"empty columns":            "," + strings.TrimSuffix(replace("\n", ",\n,"), ","),
		"rows end in a separator":  fleetHeader + strings.ReplaceAll(fleetRow1+fleetRow2, "\n", ",\n"),
		"short row":                replace(",,,Oslo", ""),
		"synonyms":                 "Host Name*,MQTT_Password,SITE ,Tenant (optional),Roles,Allowed topics,Where\n" + fleetRow1 + fleetRow2,
		"name and host name":       replace("location", "hostname"),
		"repeated header":          fleetHeader + fleetRow1 + "\uFEFF" + strings.ToUpper(fleetHeader) + fleetRow2,
		"total":                    fleet + "Total,,,,,,2\n",
		"total in another column":  fleet + ",,,,,Total:,2\n",
		"total with a count":       fleet + "Total: 2 devices\n",
		"notes":                    fleet + "\nExported by the asset tool\n,,,,,,ask Ann about these\n",
		"comments":                 fleetHeader + "#old,x,oslo\n" + fleetRow1 + "// spare\n" + fleetRow2,
		"code fence":               "```csv\n" + fleet + "```\n",
		"dashes for nothing":       replace("default,,,", "default,-,n/a,"),
		"name kept as text":        replace("007", `"=""007"""`),
		"name with an apostrophe":  replace("007", "'007"),
		"line break in a cell":     replace("Zürich", "\"Zürich,\nfloor 2\""),
		"inch mark":                replace("Zürich", `19" rack`),
	} {
		t.Run(name, func(t *testing.T) {
			hasDevices(t, accepted(t, csv(content)), "berlin:acme/router-1 password<s3cret pä> roles<routers> pub<net/#> sub<net/#>", "oslo:007")
		})
	}
}

func TestCellsMeanWhatTheySay(t *testing.T) {
	for _, c := range [][2]string{
		{"name\nr1", "r1"},
		{"User,alice\nhostname,ip,model\nr1,10.0.0.1,x", "r1"},
		{"username,password\nuser,pass", "user password<pass>"},
		{"vendor,name\nAcme,r1\nTotal,4711", "r1\n4711"},
		{"password,name\n#1pass,r1", "r1 password<#1pass>"},
		{"allow,name\n#,r1", "r1 pub<#> sub<#>"},
		{"name,password\nr1,\" a \"", "r1 password< a >"},
		{"name,password\nr1,\"a,\"\"b;\"", `r1 password<a,"b;>`},
		{"name,password\nr1,'007", "r1 password<'007>"},
		{"name,password\nr1,=a+1", "r1 password<=a+1>"},
		{"name,password\nr1,=\"1.5E+10\"", "r1 password<1.5E+10>"},
		{"name,hash\nr1," + pbkdf2Hash, "r1 hash<" + pbkdf2Hash + ">"},
		{"name,tenant,username,password\nr1,acme,acme/r1,a", "acme/r1 password<a>"},
		{"name,role,role\nr1,a b; c,a", "r1 roles<a|b|c>"},
		{"name,pub,sub,deny\nr1,\"a/#, b|c\nd\",e/+ f/#,g", "r1 pub<a/#|b|c|d> sub<e/+|f/#> nopub<g> nosub<g>"},
		{"name,publish\nr1,living room/#", "r1 pub<living room/#>"},
		{"name,publish\nr1,home/living room/lamp;", "r1 pub<home/living room/lamp>"},
		{"name,publish\nr1,\"=\"\"a;b\"\"\"", "r1 pub<a;b>"},
		{"name,allow\nr1,None", "r1 only"},
		{"name\n192.168.100.200\n1.10\n=\"100.234\"", "192.168.100.200\n1.10\n100.234"},
		{"name,site\nr1,a\nr1,b", "a:r1\nb:r1"},
		{"name\n1E5\nmar-01\n10.0.0.1\naa:bb:cc:dd:ee:ff", "1E5\nmar-01\n10.0.0.1\naa:bb:cc:dd:ee:ff"},
	} {
		t.Run(c[0], func(t *testing.T) {
			hasDevices(t, accepted(t, csv(c[0])), c[1])
		})
	}
}

func TestWhatIsAmbiguousIsRefusedWithItsLineAndNoPassword(t *testing.T) {
	for content, want := range map[string][]string{
		"":                       {"is empty"},
		"PK\x03\x04\x00\x00":     {"workbook", "CSV UTF-8"},
		"name,password\n":        {"line 1", "no devices"},
		"r1,hunter2\nr2,hunter3": {"no header", "--column name="},
		"admin,hunter2\nuser,hunter3\nr3,hunter4": {"no header"},
		"r1:hunter2":                                   {"--mosquitto-passwords"},
		"# rules\nuser r1\ntopic a":                    {"--mosquitto-acl"},
		"device,hostname\na,b":                         {"line 1", `"device"`, `"hostname"`, "--column name="},
		"name,password,secret\na,hunter2,hunter3":      {"line 1", "--column password="},
		"name,deny publish\na,b":                       {"line 1", "deny publish", "--ignore-column"},
		"hostname,username,password\nr1,admin,hunter2": {"line 2", `"admin"`, `--column name="hostname"`},
		"name,password\n1.23E+11,hunter2":              {"line 2", `"1.23E+11"`, "format the column as text"},
		"name;password\n1,23E+11;hunter2":              {"line 2", `"1,23E+11"`, "format the column as text"},
		"name\n1-Mar\n4711.0\n#REF!":                   {`line 2: the name "1-Mar"`, `line 3: the name "4711.0"`, `line 4: the name "#REF!"`},
		"name;x\n100.234;a\n2.000.777;b":               {`line 2: the name "100.234"`, `line 3: the name "2.000.777"`, "spreadsheet"},
		"name;password\na;48,151,623\nb;48 151":        {`line 2: the password of "a" looks like a number`, "line 3"},
		"name\nNULL\nNaN\nTBD":                         {`line 2: the name "NULL"`, "line 3", "line 4", "stand-in"},
		"name\n8944500102198300000":                    {"line 2", "spreadsheet"},
		"name,password\nfront door,hunter2":            {"line 2", `"front door"`, "--exclude"},
		"name,password\nr1;hunter2":                    {"line 2", `";"`},
		"name,password\nr0,a\nr1 hunter2 x\nr2,b":      {"line 3", `"r1"`},
		"name,password\n,hunter2":                      {"line 2", "no name"},
		"name,password\nr1,hunter2\n\nr1,hunter3":      {"line 4", "line 2 too"},
		"name,password\nr1,hunter,2":                   {"line 2", "3 cells", "quotes"},
		"name,password,role\nr1,a,\nr2,my,hunter2,":    {"line 3", "4 cells"},
		"name,password,\nr1,my,hunter2":                {"line 2", "quotes"},
		"name,site,password\nr1,hunter 2!":             {"line 2", "fewer cells"},
		"name,password\nr1,\"hunter2\nr 2,b":           {"line 2: a cell opens with a quote", "line 3"},
		"name,password\nr1,hunter2 ":                   {"line 2", "ends with a space", "quotes"},
		"name,password\nr1,hunter\xe4":                 {"line 2", "UTF-8"},
		"name,password\nr1,\"hunter\r\n2\"":            {"line 2", "line break"},
		"name,password\nr1,1.23457E+11\nr2,#NAME?":     {`line 2: the password of "r1" looks like`, "line 3"},
		"name,password\nr1,n/a\nr2,*****\nr3,TBD":      {"line 2", "line 3", "line 4", "stand-in"},
		"name,password\nr1," + pbkdf2Hash:              {"line 2", "--column hash="},
		"name,password\nr1,a\npassword,name\nb,r2":     {"line 3", "second header"},
		"name,site\nr1,Main Street":                    {"line 2", `"Main Street"`, `--ignore-column "site"`},
		"name,publish\nr1,yes":                         {"line 2", `"yes"`, "sensors/#"},
		"name,publish\nr1,a/b c/d":                     {"line 2", `"a/b c/d"`, "semicolon"},
		"name,x,publish\nr1,\"\n\n\",a\nr2,,a/#/b":     {"line 5", "a/#/b"},
	} {
		t.Run(content, func(t *testing.T) {
			told := refusal(t, csv(content))
			contains(t, told, append(want, "fleet.csv")...)
			keepsSecret(t, told)
		})
	}
}

func TestWhatIsPassedOverIsTold(t *testing.T) {
	opts := csv("Fleet\nname,site,password,IP,,Model\nr1,a,4711,,x,\nr2,,\" b\",,,\nspare,,,,,\nTotal,,,,,3\nSent by Ann today")
	opts.Exclude = []string{"spare", "typo"}
	contains(t, notes(accepted(t, opts)), `ignored columns: "IP", "Model"`, "line 1: skipped, above the header", "line 3: ignored a value",
		"line 3: the password is all digits", "line 4: the spaces inside the quotes are kept", "line 4: no site", "line 6: skipped as a total",
		"line 7: skipped as a note", `--exclude "typo" matches no device`)
}

func TestOptionsChooseColumnsAndFillInTheRest(t *testing.T) {
	opts := csv("Name,Asset tag,Site,Tenant,Role\nFront door,a1,Main Street,,doors\nGate,a2,Yard,other,")
	opts.Columns, opts.IgnoreColumns = map[Field]string{fieldName: "asset TAG"}, []string{"site"}
	opts.Site, opts.Tenant, opts.Roles, opts.Allow = "oslo", "acme", []string{"all"}, []string{"x/#"}
	hasDevices(t, accepted(t, opts), "oslo:acme/a1 roles<doors|all> pub<x/#> sub<x/#>", "oslo:other/a2 roles<all> pub<x/#> sub<x/#>")

	opts = csv("name,key\nr1,hunter2")
	opts.Columns = map[Field]string{fieldPassword: "kee"}
	contains(t, refusal(t, opts), `no column is headed "kee"`)
}

func TestAQuotedPasswordIsNeverAltered(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune(" ,;|\"'#=\\ä\u00a0:q")
	for range 500 {
		password := make([]rune, 1+random.IntN(6))
		for i := range password {
			password[i] = alphabet[random.IntN(len(alphabet))]
		}
		quoted := `"` + strings.ReplaceAll(string(password), `"`, `""`) + `"`
		inv, err := Read(csv("name;password\nr1;" + quoted))
		if _, literal := (cell{raw: string(password)}).literal(); err != nil {
			t.Fatal(err)
		} else if !literal && inv.ProblemCount == 0 && inv.Devices[0].Password != string(password) {
			t.Errorf("%q became %q", string(password), inv.Devices[0].Password)
		}
	}
}

func TestAsTextGuardsWhatASpreadsheetWouldConvert(t *testing.T) {
	for _, value := range strings.Fields("007 4711 1E5 1.5 1-2 12:30 3pm MAR1 1-March 2024-03-01T10:00 TRUE =1+1 +1 -x @x") {
		if got := AsText(value); got != `="`+value+`"` {
			t.Errorf("%s is written as %s", value, got)
		}
	}
	for _, value := range strings.Fields("router-1 march 7Kq2ZrT0bW acme/007") {
		if got := AsText(value); got != value {
			t.Errorf("%s is written as %s", value, got)
		}
	}
}

func numbered(format string, count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func TestProblemsAreCountedPastTheFirstHundred(t *testing.T) {
	inv, err := Read(csv("name,x\n" + numbered("bad %d,x\n", 250)))
	if err != nil {
		t.Fatal(err)
	}
	if got := inv.Problems(); inv.ProblemCount != 250 || len(got) != 100 || got[0].Line != 2 || got[99].Line != 101 {
		t.Errorf("%d problems:\n%s", inv.ProblemCount, describeProblems(inv))
	}
}

type endless struct{}

func (endless) Read(into []byte) (int, error) { clear(into); return len(into), nil }

func TestInputPastALimitIsRefused(t *testing.T) {
	if testkit.RanCapped(t, 450) {
		return
	}
	contains(t, refusal(t, csv("name\n"+numbered("r%d\n", 1_000_000))), "line 100002", "limit of 100000")
	for _, commas := range []int{16_384, 2000 * 16_384} {
		contains(t, refusal(t, csv("name\nr1"+strings.Repeat(",", commas))), "line 2", "limit of 16384")
	}
	contains(t, refusal(t, Options{Table: File{"input", endless{}}}), "limit of 64 MiB")
}

func TestInputAtALimitIsTaken(t *testing.T) {
	if testkit.RanCapped(t, 450) {
		return
	}
	accepted(t, csv("name\nr1"+strings.Repeat(",", 16_383)))
	rules := func(count int) Options {
		return mosquitto("r1:"+pbkdf2Hash, "user r1\n"+strings.Repeat("topic a\n", count))
	}
	accepted(t, rules(1_000_000))
	contains(t, refusal(t, rules(5_000_000)), "line 1000002", "limit of 1000000")
}

func TestAFileMayHave64MiB(t *testing.T) {
	if testkit.HasRaceDetector() || testkit.RanCapped(t, 600) { // the detector makes so many bytes very slow
		return
	}
	const start = "name,notes\nr1,"
	most := start + strings.Repeat("x", 64<<20-len(start))
	hasDevices(t, accepted(t, csv(most)), "r1")
	contains(t, refusal(t, Options{Table: File{"input", io.MultiReader(strings.NewReader(most), strings.NewReader("x"))}}), "limit of 64 MiB")
}

func TestUpTo50RowsAboveTheHeaderAreSkipped(t *testing.T) {
	below := func(titles int) Options {
		return csv(numbered("Report part %d\n", titles) + "name,password\nr1,secret\n")
	}
	hasDevices(t, accepted(t, below(50)), "r1 password<secret>")
	for _, titles := range []int{51, 10_000} {
		contains(t, refusal(t, below(titles)), "first 50 rows")
	}
}

func BenchmarkRead(b *testing.B) {
	for _, count := range []int{10_000, maxDevices} {
		table := "name,site,role,allow,model\n" + numbered("r%[1]d,oslo,routers,net/r%[1]d/#,x\n", count)
		passwords, acl := numbered("r%d:"+pbkdf2Hash+"\n", count), "pattern deny a/%u/x\n"+numbered("user r%[1]d\ntopic a/r%[1]d/#\n", count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				opts := mosquitto(passwords, acl)
				opts.Table = file("fleet.csv", table)
				if inv, err := Read(opts); err != nil || len(inv.Devices) != count {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestRowsThatAStrayQuoteSwallowsAreTold(t *testing.T) {
	for note, told := range map[string]bool{"\"19 inch\nk2,def\nk3,rack 19\"": true, "\"two\nlines\"": false} {
		if got := notes(accepted(t, csv("name,notes\nk1,"+note+"\nk4,x"))); strings.Contains(got, "line 2: a quoted cell") != told {
			t.Errorf("for %q the notes are %q", note, got)
		}
	}
}

func TestAnotherProgramsHashIsNotTakenForAPassword(t *testing.T) {
	told := refusal(t, csv("name,password\na,$2y$05$hunter2"))
	contains(t, told, "line 2", "looks like a hash")
	keepsSecret(t, told)
	hasDevices(t, accepted(t, csv("name,password\n"+`a,="$2y$05$x"`)), "a password<$2y$05$x>")
}
