package api

import (
	"net/http"
	"slices"
	"testing"
)

func TestEveryNoteIsInTheOpenAPIDocument(t *testing.T) {
	s := &Server{routes: http.NewServeMux()}
	s.addRoutes()
	for name := range routeNotes {
		if !slices.ContainsFunc(s.table, func(r route) bool { return r.name == name }) {
			t.Errorf("no route is named %s", name)
		}
	}
	unused := map[string]int{}
	for _, note := range fieldNotes {
		unused[note]++
	}
	for _, object := range s.describeRoutes().Components.Schemas {
		for _, field := range object.Properties {
			unused[field.Description]--
		}
	}
	for name, note := range fieldNotes {
		if unused[note] > 0 {
			t.Errorf("the note of %s describes no field", name)
		}
	}
}
