package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"path"
	"strings"
	"testing"

	"weir/internal/localsock"
	"weir/node"
	"weir/store"
)

// The parts of the OpenAPI document that a client depends on.
type (
	apiDocument struct {
		Paths      map[string]map[string]apiOperation
		Components struct{ Schemas map[string]apiSchema }
	}
	apiOperation struct {
		OperationID string
		Parameters  []struct {
			Name, In string
			Schema   apiSchema
		}
		RequestBody apiBody
		Responses   map[string]apiBody
	}
	apiBody struct {
		Content map[string]struct{ Schema apiSchema }
	}
	apiSchema struct {
		Ref          string `json:"$ref"`
		Type, Format string
		AnyOf        []apiSchema
		Items        *apiSchema
		Properties   map[string]apiSchema
	}
)

func (s apiSchema) String() string {
	switch {
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Items != nil:
		return "[]" + s.Items.String()
	case len(s.AnyOf) > 1:
		return s.AnyOf[0].String() + " or " + apiSchema{AnyOf: s.AnyOf[1:]}.String()
	case len(s.AnyOf) == 1:
		return s.AnyOf[0].String()
	}
	return strings.TrimSpace(s.Type + " " + s.Format)
}

// openAPI asks a node that has no port open.
func openAPI(t *testing.T) (doc apiDocument) {
	dir := t.TempDir()
	n, err := node.Start(node.Config{Name: "surface", DataDir: dir, MaxDiskBytes: store.MinDisk, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	defer func() { check(t, n.Close()) }()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return localsock.Dial(ctx, dir) }
	local := &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	answer, err := local.Get("http://localhost/v1/openapi.json")
	check(t, err)
	defer func() { check(t, answer.Body.Close()) }()
	check(t, json.NewDecoder(answer.Body).Decode(&doc))
	return doc
}

func (s surface) addRoutes(t *testing.T) {
	doc := openAPI(t)
	for pattern, operations := range doc.Paths {
		for method, op := range operations {
			s.addOperation("route "+pattern+" "+strings.ToUpper(method), op)
		}
	}
	for name, object := range doc.Components.Schemas {
		for field, schema := range object.Properties {
			s.add("json", name+"."+field, schema.String())
		}
	}
}

func (s surface) addOperation(route string, op apiOperation) {
	s.add(route, "is", op.OperationID)
	for _, p := range op.Parameters {
		s.add(route, p.In, p.Name, p.Schema.String())
	}
	s.addBody(route+" takes", op.RequestBody)
	for status, body := range op.Responses {
		s.add(route, "answers", status)
		s.addBody(route+" answers "+status, body)
	}
}

func (s surface) addBody(fact string, body apiBody) {
	for mediaType, content := range body.Content {
		s.add(strings.TrimSpace(fact + " " + mediaType + " " + content.Schema.String()))
	}
}
