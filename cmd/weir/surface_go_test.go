package main

import (
	"bytes"
	"encoding/json"
	"go/constant"
	goimporter "go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// goPackage is an answer of `go list`. Export is the file in which the compiler has left its types.
type goPackage struct {
	ImportPath, Name, Export, Dir string
	GoFiles                       []string
}

func listPackages(t *testing.T) map[string]goPackage {
	cmd := exec.Command("go", "list", "-export", "-json=ImportPath,Name,Export,Dir,GoFiles", "weir/...")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	check(t, err)
	packages := map[string]goPackage{}
	for answers := json.NewDecoder(bytes.NewReader(out)); answers.More(); {
		var p goPackage
		check(t, answers.Decode(&p))
		packages[p.ImportPath] = p
	}
	return packages
}

func (s surface) addGo(t *testing.T) {
	packages := listPackages(t)
	compiled := goimporter.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })
	for path, p := range packages {
		if strings.HasPrefix(path, "weir/test") {
			continue
		}
		if s.addJSONNames(t, p); p.Name == "main" || strings.Contains(path+"/", "/internal/") {
			continue
		}
		pkg, err := compiled.Import(path)
		check(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				s.addObject("go "+path+"."+name, pkg.Scope().Lookup(name))
			}
		}
	}
}

var jsonTag = regexp.MustCompile("`json:\"(\\w+)")

// addJSONNames is for the JSON that no route has, such as a command's output or an event of the journal.
// Its types are private and may move, so only the names are listed.
func (s surface) addJSONNames(t *testing.T, p goPackage) {
	if strings.HasPrefix(p.ImportPath, "weir/node/api") {
		return
	}
	for _, name := range p.GoFiles {
		source, err := os.ReadFile(filepath.Join(p.Dir, name))
		check(t, err)
		for _, tag := range jsonTag.FindAllSubmatch(source, -1) {
			s.add("json-name", string(tag[1]))
		}
	}
}

func (s surface) addObject(name string, object types.Object) {
	switch o := object.(type) {
	case *types.TypeName:
		s.addType(name, types.Unalias(o.Type()))
	case *types.Const:
		// A number may be a limit, which can rise. A text is what some program compares with.
		if s.add(name, "const", typeText(o.Type())); o.Val().Kind() == constant.String {
			s.add(name, "=", o.Val().ExactString())
		}
	case *types.Var:
		s.add(name, "var", typeText(o.Type()))
	default:
		s.add(name, typeText(o.Type()))
	}
}

// addType has an interface on one line, since a new method would break those who implement it.
func (s surface) addType(name string, typ types.Type) {
	if fields, ok := typ.Underlying().(*types.Struct); ok {
		s.add(name, "type struct")
		s.addFields(name, fields)
	} else {
		s.add(name, "type", typeText(typ.Underlying()))
	}
	for receiver, methods := range map[string]*types.MethodSet{"value": types.NewMethodSet(typ), "pointer": types.NewMethodSet(types.NewPointer(typ))} {
		for m := range methods.Methods() {
			if m.Obj().Exported() {
				s.add(name+"."+m.Obj().Name(), "method of", receiver, typeText(m.Type()))
			}
		}
	}
}

// addFields includes those that are promoted.
func (s surface) addFields(name string, fields *types.Struct) {
	for i := range fields.NumFields() {
		f := fields.Field(i)
		if inner, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			s.addFields(name, inner)
		}
		if key, _, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ","); f.Exported() && key != "" {
			s.add(name+"."+f.Name(), "field", typeText(f.Type()), "json", key)
		} else if f.Exported() {
			s.add(name+"."+f.Name(), "field", typeText(f.Type()))
		}
	}
}

var parameterName = regexp.MustCompile(`(\(|, )\w+ `)

// typeText leaves out the names of parameters and results, which no caller depends on.
func typeText(typ types.Type) string {
	return parameterName.ReplaceAllStringFunc(types.TypeString(typ, (*types.Package).Name), func(match string) string {
		if strings.HasSuffix(match, "(chan ") || match == ", chan " {
			return match
		}
		return parameterName.ReplaceAllString(match, "$1")
	})
}
