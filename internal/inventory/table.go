package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"weir/internal/registry"
)

// table reads the rows below a header.
type table struct {
	*Inventory
	*header
	file string
	// spare is how many cells every row has beyond the header's, as when each ends in a separator.
	spare int
	// unnamed has the columns with no heading.
	unnamed []int
	// count is the rows so far that stand for a device, good or bad.
	count int
	lines map[registry.DeviceName]int
	// footer has the rows that are notes if no device follows.
	footer []row
	// blanks has the rows with no site, or no tenant, in a table that has the column.
	blanks map[Field][]int
}

func (inv *Inventory) readTable(file, text string) error {
	if hashedUser.MatchString(firstEntry(text)) && inv.opts.Passwords.Reader == nil {
		inv.note("%s is read as a Mosquitto password file", file)
		return inv.readPasswords(file, text)
	}
	h := inv.opts.findHeader(text)
	if h == nil {
		return inv.opts.whyNoHeader(file, text)
	} else if err := h.settle(&inv.opts); err != nil {
		return fmt.Errorf("%s: %w", Place{file, h.line}, err)
	}
	t := &table{Inventory: inv, header: h, file: file, lines: map[registry.DeviceName]int{}, blanks: map[Field][]int{}}
	if line := t.tableAbove(text); line > 0 {
		return fmt.Errorf("%s: %w", Place{file, h.line}, secondHeader(line))
	}
	t.spare = t.spareCells(text)
	t.noteUnread()
	for r := range rows(text, h.separator) {
		if err := t.readRow(r); err != nil {
			return err
		}
	}
	return t.end()
}

var (
	hashedUser = regexp.MustCompile(`^[^:,;\t]+:\s*\$(6|7|argon2id)\$`)
	plainUser  = regexp.MustCompile(`^[^:,;\t]+:`)
	aclEntry   = regexp.MustCompile(`^(user|topic|pattern) `)
	totalLabel = regexp.MustCompile(`(?i)^((grand |sub-? ?)?totals?|sum|summe|gesamt|count)( [a-z]+)?(:? +\d+( [a-z]+)?|:)?$`)
)

func firstEntry(text string) string {
	for _, line := range entries("", text) {
		return line
	}
	return ""
}

// whyNoHeader quotes nothing, for in a file with no header any cell may be a password.
func (o *Options) whyNoHeader(file, text string) error {
	first := firstEntry(text)
	switch chosen, ok := o.Columns[fieldName]; {
	case trim(text) == "":
		return fmt.Errorf("%s is empty", file)
	case strings.ContainsRune(text, 0):
		return fmt.Errorf("%s is not CSV text: it may be a workbook\nin the spreadsheet, save it as \"CSV UTF-8\"", file)
	case aclEntry.MatchString(first):
		return fmt.Errorf("%s looks like a Mosquitto ACL file\npass it with --mosquitto-acl", file)
	case plainUser.MatchString(first):
		return fmt.Errorf("%s has no header with a name column, and looks like a Mosquitto password file\nif it is one, pass it with --mosquitto-passwords", file)
	case ok:
		return fmt.Errorf("%s has no column headed %q in its first %d rows\ncheck --column name=", file, chosen, maxTitleRows)
	}
	return fmt.Errorf("%s, line 1: there is no header with a name column (name, device, hostname or username) in the first %d rows\n"+
		"add a first line such as name,password, or say which column has the names with --column name=HEADING", file, maxTitleRows)
}

func (t *table) spareCells(text string) int {
	narrowest := maxColumns
	for r := range rows(text, t.separator) {
		if r.line > t.line {
			if narrowest = min(narrowest, len(r.cells)); narrowest <= len(t.cells) {
				return 0
			}
		}
	}
	return narrowest - len(t.cells)
}

func (t *table) noteUnread() {
	var unread []string
	for _, i := range t.unread() {
		if heading := t.cells[i].text(); heading != "" {
			unread = append(unread, fmt.Sprintf("%.40q", heading))
		} else {
			t.unnamed = append(t.unnamed, i)
		}
	}
	if len(unread) > 0 {
		t.note("%s: ignored columns: %s", t.file, list(unread, len(unread)))
	}
}

func (t *table) readRow(r row) error {
	at := Place{t.file, r.line}
	if r.line > t.line && slices.ContainsFunc(r.cells, t.swallowsRows) {
		t.noteLine(at, "a quoted cell runs over lines that look like rows; if they are, take out the stray quote")
	}
	switch {
	case r.line < t.line:
		if r.line > 1 || !strings.HasPrefix(strings.ToLower(r.at(0).text()), "sep=") {
			t.noteLine(at, "skipped, above the header")
		}
	case r.line == t.line, t.repeatsHeader(r):
	case t.isComment(r):
		t.noteLine(at, "skipped as a comment")
	case t.isTotal(r):
		t.noteLine(at, "skipped as a total")
	case t.mayBeNote(r) && len(t.footer) < maxTitleRows:
		t.footer = append(t.footer, r)
	default:
		waiting := append(t.footer, r)
		t.footer = nil
		return t.readDevices(waiting)
	}
	return nil
}

func (t *table) swallowsRows(c cell) bool {
	_, later, several := strings.Cut(c.raw, "\n")
	return several && strings.Count(later, string(t.separator)) >= len(t.cells)-1
}

func (t *table) repeatsHeader(r row) bool {
	name := t.column(fieldName)
	return sameHeading(r.at(name).text(), t.at(name).text()) && slices.EqualFunc(r.filled(), t.filled(), sameHeading)
}

// isComment looks at the first cell only if it cannot be a filter or a password, which may start with #.
func (t *table) isComment(r row) bool {
	first := r.at(0).text()
	return (t.column(fieldName) == 0 || len(r.filled()) == 1) && !formulaError.MatchString(first) &&
		(strings.HasPrefix(first, "#") || strings.HasPrefix(first, "//") || strings.HasPrefix(first, "```"))
}

// isTotal wants a label and otherwise only figures, so that a device whose vendor is "Total" is none.
func (t *table) isTotal(r row) bool {
	filled := r.filled()
	if r.err != nil || t.count == 0 || !totalLabel.MatchString(filled[0]) {
		return false
	}
	if name := r.at(t.column(fieldName)).text(); name != "" && name != filled[0] && name != strconv.Itoa(t.count) {
		return false
	}
	return !slices.ContainsFunc(filled[1:], func(text string) bool { return !figure.MatchString(text) })
}

// mayBeNote reports whether a row is one remark, and no name.
func (t *table) mayBeNote(r row) bool {
	if r.err != nil || t.count == 0 || len(r.filled()) > 1 {
		return false
	}
	text := r.filled()[0]
	return strings.Count(text, " ") > 1 || strings.Contains(text, ": ")
}

func (t *table) readDevices(rows []row) error {
	for _, r := range rows {
		if t.count++; t.count > maxDevices {
			return tooMany(Place{t.file, r.line})
		}
		if t.leftOut(r.at(t.column(fieldName)).text()) {
			continue
		}
		d, ok := t.device(r)
		if !ok {
			t.refused[d.Name] = true
		} else if !t.leftOut(d.Name) {
			if err := t.add(d); err != nil {
				return err
			}
			t.checkRepeat()
		}
	}
	return nil
}

// checkRepeat takes back the last device if an earlier row has it too.
func (t *table) checkRepeat() {
	last := len(t.Devices) - 1
	d := t.Devices[last]
	if first, repeat := t.lines[d.DeviceName]; repeat {
		t.Problem(d.Place, "%q is on line %d too\nremove one of the rows", d.Name, first)
		t.Devices = t.Devices[:last]
		return
	}
	t.lines[d.DeviceName] = d.Line
}

func (t *table) end() error {
	for _, r := range t.footer {
		t.noteLine(Place{t.file, r.line}, "skipped as a note below the table")
	}
	// Merged cells are saved with their value in the first row alone.
	t.noteBlanks(fieldSite, t.opts.Site, "this node's")
	t.noteBlanks(fieldTenant, t.opts.Tenant, "the default one")
	if t.count == 0 {
		return errors.New(Place{t.file, t.line}.String() + ": there are no devices below the header")
	}
	return nil
}

func (t *table) noteBlanks(f Field, given, otherwise string) {
	if given == "" && len(t.blanks[f]) < t.count {
		for _, line := range t.blanks[f] {
			t.noteLine(Place{t.file, line}, fmt.Sprintf("no %s is given, so it is %s", f, otherwise))
		}
	}
}
