package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/internal/auth"
	"weir/internal/registry"
)

// device reads one row, and reports each of its problems.
func (t *table) device(r row) (d Device, ok bool) {
	d.Place = Place{t.file, r.line}
	err := t.checkShape(r)
	if err == nil {
		d.Name, err = t.name(r)
	}
	if err != nil {
		t.Problem(d.Place, "%v", err)
		if d.Name == "" || t.hasSecrets() && len(r.cells) < len(t.cells) {
			return d, false
		}
	}
	d.short = t.hasSecrets() && len(r.cells) < len(t.cells)
	faults := []error{t.readHome(r, &d), t.checkLogin(r, d), t.readSecret(r, &d), t.readRights(r, &d)}
	faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil })
	for i, fault := range faults {
		if i == 0 || !d.short {
			t.Refuse(d, fault.Error())
		}
	}
	return d, err == nil && len(faults) == 0
}

// checkShape refuses a row whose cells may not be under their headings.
func (t *table) checkShape(r row) error {
	if r.err != nil {
		return r.err
	}
	surplus := row{cells: r.cells[min(len(r.cells), len(t.cells)):]}
	// An empty cell too many is what a password such as a,b leaves in a row whose last cell is empty.
	if len(surplus.filled()) > 0 || t.hasSecrets() && len(surplus.cells) > t.spare {
		return fmt.Errorf("the row has %d cells and the header %d\nput quotes around any cell that contains %q", len(r.cells), len(t.cells), t.separator)
	}
	if t.isOtherHeader(r) {
		return secondHeader(t.line)
	}
	for _, i := range t.unnamed {
		if i >= len(r.cells) {
			break
		} else if r.cells[i].text() == "" {
			continue
		} else if i > 0 && i-1 == t.column(fieldPassword) {
			return fmt.Errorf("the cell after the password has no heading, and may be the rest of it\n"+
				"put quotes around a password that contains %q, or give the column a heading", t.separator)
		}
		t.noteLine(Place{t.file, r.line}, "ignored a value in a column that has no heading")
	}
	return nil
}

func secondHeader(first int) error {
	return fmt.Errorf("this looks like a second header, with other columns than line %d\nimport each table from a file of its own", first)
}

// tableAbove returns the line of a header with fewer fields that has a device under it, or zero. Its rows would pass for titles.
func (t *table) tableAbove(text string) int {
	var first *header
	for r := range rows(text, t.separator) {
		if r.line >= t.line {
			break
		} else if h := t.opts.asHeader(r, t.separator); h != nil && (h.hasSecrets() || t.isMostlyHeadings(h)) {
			first = h
		} else if first != nil && checkName(r.at(first.column(fieldName)).text()) == nil {
			return first.line
		}
	}
	return 0
}

// isMostlyHeadings tells a header from a title such as "User,alice" or "Devices".
func (t *table) isMostlyHeadings(h *header) bool {
	return 2*len(h.columns) > len(h.filled()) && (len(h.columns) > 1 || t.isOtherHeader(h.row))
}

func (t *table) isOtherHeader(r row) bool {
	name := t.at(t.column(fieldName)).text()
	if !slices.ContainsFunc(r.cells, func(c cell) bool { return sameHeading(c.text(), name) }) {
		return false
	}
	other := t.opts.asHeader(r, t.separator)
	return other != nil && (len(other.columns) > 1 || sameHeading(r.at(t.column(fieldName)).text(), name))
}

// name returns the name even if it is no good, unless the cell may hold more than a name.
func (t *table) name(r row) (string, error) {
	c := r.at(t.column(fieldName))
	if name, literal := c.literal(); literal {
		return name, checkName(name)
	}
	name, marked := strings.CutPrefix(c.text(), "'") // as typed to keep a cell text
	switch err := checkName(name); {
	case name == "" || isBlank(name):
		return "", fmt.Errorf("the row has no name in %s\nfill it in, or remove the row", t.label(t.column(fieldName)))
	case !marked && rewritten(name):
		return name, fmt.Errorf("the name %q looks like a spreadsheet's rewriting of another\n"+
			"format the column as text and enter the name again; if it is right, write it as =%q", name, name)
	case !marked && err == nil && standIn.MatchString(name):
		return name, fmt.Errorf("the name %q looks like a stand-in for one\nfill it in, or remove the row; if it is right, write it as =%q", name, name)
	case err != nil && t.hasSecrets() && len(r.filled()) == 1:
		return "", checkNameDiscreetly(name)
	default:
		return name, err
	}
}

func (t *table) readHome(r row, d *Device) (err error) {
	d.Site, d.Tenant = value(r.at(t.column(fieldSite))), value(r.at(t.column(fieldTenant)))
	for f, given := range map[Field]string{fieldSite: d.Site, fieldTenant: d.Tenant} {
		if given == "" && t.column(f) >= 0 {
			t.blanks[f] = append(t.blanks[f], r.line)
		}
	}
	if d.Site != "" && registry.CheckNodeName(d.Site) != nil {
		return t.notOurs(fieldSite, registry.CheckNodeName(d.Site))
	} else if d.Tenant != "" && registry.CheckTenantName(d.Tenant) != nil {
		return t.notOurs(fieldTenant, registry.CheckTenantName(d.Tenant))
	}
	return nil
}

func (t *table) notOurs(f Field, err error) error {
	return fmt.Errorf("%w\nif the column is not about weir's %ss, pass --ignore-column %q", err, f, t.at(t.column(f)).text())
}

// checkLogin refuses a row in which the device has one name and logs in with another.
func (t *table) checkLogin(r row, d Device) error {
	login := value(r.at(t.login))
	if login == "" || login == d.Name || login == d.Tenant+"/"+d.Name {
		return nil
	}
	return fmt.Errorf("the name is %q and the user name %.64q, but a device logs in with its name\nchoose with --column name=%q or --column name=%q",
		d.Name, login, t.at(t.column(fieldName)).text(), t.at(t.login).text())
}

func (t *table) readSecret(r row, d *Device) (err error) {
	if d.Password, err = t.password(r); err != nil {
		return fmt.Errorf("the password of %.64q %w", d.Name, err)
	}
	if d.Hash = value(r.at(t.column(fieldHash))); d.Hash == "" {
		return nil
	} else if d.Password != "" {
		return fmt.Errorf("%.64q has both a password and a hash\nempty one of the cells", d.Name)
	}
	return checkHash(d.Name, d.Hash)
}

// password returns errors that complete "the password of X".
func (t *table) password(r row) (string, error) {
	column, at := t.column(fieldPassword), Place{t.file, r.line}
	c := r.at(column)
	if password, literal := c.literal(); literal {
		return password, checkCharacters(password)
	}
	password := c.text()
	switch left, right := c.padding(); {
	case password == "" && (!c.quoted || c.raw == ""):
		return "", nil
	case c.quoted && password != c.raw:
		password = c.raw
		t.noteLine(at, "the spaces inside the quotes are kept as part of the password")
	case !t.isPadded(r, left, right):
		return "", errors.New("begins or ends with a space\nremove the space, or put the password in quotes to keep it")
	case left || right:
		t.noteLine(at, "the spaces around the password are taken for padding, as in the other cells; quotes would keep them")
	}
	if digitsOnly.MatchString(password) {
		t.noteLine(at, "the password is all digits: check that the spreadsheet has not dropped leading zeros")
	}
	return password, checkPassword(password)
}

// isPadded reports whether the header or the rest of the row has padding on these sides.
func (t *table) isPadded(r row, left, right bool) bool {
	if !left && !right {
		return true
	}
	for i, c := range r.cells {
		if before, after := c.padding(); i != t.column(fieldPassword) {
			left, right = left && !before, right && !after
		}
	}
	before, after := t.at(t.column(fieldPassword)).padding()
	return (!left || before) && (!right || after)
}

func checkPassword(password string) error {
	switch {
	case auth.CheckHash(password) == nil:
		return errors.New("is a Mosquitto hash\nhead its column \"hash\", or pass --column hash=HEADING")
	case anyHash.MatchString(password):
		return errors.New("looks like a hash that weir cannot check\n" + `give the password itself; if this is it, write it as ="..."`)
	case rewritten(password):
		return errors.New("looks like a number, date or error that a spreadsheet has made of it\n" +
			`format the column as text and enter it again; if it is right, write it as ="..."`)
	case isBlank(password), standIn.MatchString(password):
		return errors.New("looks like a stand-in for one\n" + `empty the cell to have one generated; if it is right, write it as ="..."`)
	}
	return checkCharacters(password)
}

func (t *table) readRights(r row, d *Device) error {
	for _, i := range t.columns[fieldRole] {
		for _, role := range strings.FieldsFunc(value(r.at(i)), func(r rune) bool { return isPadding(r) || isListSeparator(r) }) {
			if err := registry.CheckRoleName(role); err != nil {
				return t.notOurs(fieldRole, err)
			}
			d.Roles = append(d.Roles, role)
		}
	}
	for _, to := range []struct {
		Field
		lists []*[]string
	}{
		{fieldAllow, []*[]string{&d.Publish, &d.Subscribe}}, {fieldPublish, []*[]string{&d.Publish}},
		{fieldSubscribe, []*[]string{&d.Subscribe}}, {fieldDeny, []*[]string{&d.DenyPublish, &d.DenySubscribe}},
	} {
		for _, i := range t.columns[to.Field] {
			if strings.EqualFold(r.at(i).text(), "none") {
				d.NoDefaultRights = d.NoDefaultRights || to.Field != fieldDeny
				continue
			}
			found, err := filters(r.at(i))
			if err != nil {
				return fmt.Errorf("%s: %w", t.label(i), err)
			}
			for _, list := range to.lists {
				*list = append(*list, found...)
			}
		}
	}
	return nil
}
