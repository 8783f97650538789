package api

import (
	"fmt"
	"reflect"
	"strings"
	"time"
)

// schema is the part of JSON Schema 2020-12 that the client's types need.
type schema struct {
	Ref             string             `json:"$ref,omitempty"`
	Description     string             `json:"description,omitempty"`
	Type            string             `json:"type,omitempty"`
	AnyOf           []*schema          `json:"anyOf,omitempty"`
	Format          string             `json:"format,omitempty"`
	ContentEncoding string             `json:"contentEncoding,omitempty"`
	Minimum         *int               `json:"minimum,omitempty"`
	Items           *schema            `json:"items,omitempty"`
	Properties      map[string]*schema `json:"properties,omitempty"`
	Required        []string           `json:"required,omitempty"`
}

// schemas has those of structs, by their names in the client's package.
type schemas map[string]*schema

// of describes a type as encoding/json treats it. A request may leave any field out,
// and a struct is described once, so all requests must come before the answers.
//
// It panics for a type that it cannot describe, which any test of the document would meet.
func (all schemas) of(t reflect.Type, request bool) *schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[[]byte]():
		return &schema{Type: "string", ContentEncoding: "base64"}
	case kind == reflect.Pointer:
		return all.of(t.Elem(), request)
	case kind == reflect.Slice:
		return &schema{Type: "array", Items: all.of(t.Elem(), request)}
	case kind == reflect.String:
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind == reflect.Float64:
		return &schema{Type: "number", Format: "double"}
	case reflect.Int <= kind && kind <= reflect.Int64:
		return &schema{Type: "integer", Format: "int64"}
	case reflect.Uint <= kind && kind <= reflect.Uint64:
		return &schema{Type: "integer", Format: "int64", Minimum: new(0)}
	case kind == reflect.Struct && t.Name() != "":
		if all[t.Name()] == nil {
			all[t.Name()] = &schema{Type: "object", Properties: map[string]*schema{}}
			all.addFields(all[t.Name()], t, request)
		}
		return &schema{Ref: "#/components/schemas/" + t.Name()}
	}
	panic(fmt.Sprintf("the OpenAPI document cannot describe %v", t))
}

func (all schemas) addFields(object *schema, t reflect.Type, request bool) {
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "-" || !f.IsExported() || f.Anonymous && name == "" {
			continue
		}
		field, always := all.of(f.Type, request), !strings.Contains(options, "omit")
		if kind := f.Type.Kind(); always && (kind == reflect.Pointer || kind == reflect.Slice) {
			field = &schema{AnyOf: []*schema{field, {Type: "null"}}}
		}
		field.Description = fieldNotes[declarer(t, f).Name()+"."+name]
		if object.Properties[name] = field; always && !request {
			object.Required = append(object.Required, name)
		}
	}
}

// declarer returns t, or the struct embedded in it that declares the field.
func declarer(t reflect.Type, f reflect.StructField) reflect.Type {
	if depth := len(f.Index) - 1; depth > 0 {
		return t.FieldByIndex(f.Index[:depth]).Type
	}
	return t
}
