package api

import (
	"cmp"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"weir/node/api/client"
)

// The objects of OpenAPI 3.1, with only the fields that the document uses.
type (
	openAPI struct {
		Version string `json:"openapi"`
		Info    struct {
			Title       string `json:"title"`
			Version     string `json:"version"`
			Description string `json:"description"`
		} `json:"info"`
		Paths      map[string]map[string]*operation `json:"paths"`
		Components struct {
			Schemas         schemas                   `json:"schemas"`
			SecuritySchemes map[string]securityScheme `json:"securitySchemes"`
		} `json:"components"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	operation struct {
		ID          string                `json:"operationId"`
		Tags        []string              `json:"tags"`
		Description string                `json:"description"`
		Security    []map[string][]string `json:"security"`
		Parameters  []parameterObject     `json:"parameters,omitempty"`
		RequestBody *bodyObject           `json:"requestBody,omitempty"`
		Responses   map[string]bodyObject `json:"responses"`
	}
	// parameterObject is a header too, with no Name and In.
	parameterObject struct {
		Name        string  `json:"name,omitempty"`
		In          string  `json:"in,omitempty"`
		Description string  `json:"description,omitempty"`
		Required    bool    `json:"required,omitempty"`
		Schema      *schema `json:"schema"`
	}
	// bodyObject is a request's body, or a response.
	bodyObject struct {
		Description string                     `json:"description,omitempty"`
		Headers     map[string]parameterObject `json:"headers,omitempty"`
		Content     map[string]mediaObject     `json:"content,omitempty"`
	}
	mediaObject struct {
		Schema *schema `json:"schema,omitempty"`
	}
)

var (
	tenantParameter = parameter{"tenant", "string", "Whose objects or topics. By default the login's, or else default. In the lists of devices, activity, revocations, streams, routes and groups, * is every tenant."}
	siteParameter   = parameter{"site", "string", "Whose devices, or whose CA. In lists and when revoking, * is every site. A list has all by default, a new device is this site's, and a name means this site's device or else the only one."}

	audiences = map[reach]string{
		wholeNode: "For a token of the whole node.",
		ownTenant: "For a token of the whole node or of the tenant.", anyTenant: "For a token of the whole node or of the tenant.",
		ownStreams: "For a token, or a device that has the right to the stream. Each line of the answer is one Line.",
		ownTopics:  "For a token that is not read-only, or a device that has the right to the topics. The answer follows the sync.",
		ownGroups:  "For a token that is not read-only, or a device that has the right to the group.",
		everyone:   "This needs no login.",
	}
)

func (s *Server) serveDocument(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(s, w, http.StatusOK, s.document())
	return nil
}

// describeRoutes makes the OpenAPI document from the routes as they were registered.
func (s *Server) describeRoutes() *openAPI {
	doc := &openAPI{Version: "3.1.0", Paths: map[string]map[string]*operation{}}
	doc.Info.Title, doc.Info.Version = "weir", "1"
	doc.Info.Description = "The API of one weir node. A request with an unknown field is refused, and later releases may add fields to answers. docs/api.md is the manual."
	doc.Components.SecuritySchemes = map[string]securityScheme{"token": {"http", "bearer"}, "device": {"http", "basic"}}
	all := schemas{}
	for _, r := range s.table {
		all.content(r.request, true)
	}
	for _, r := range s.table {
		if doc.Paths[r.path] == nil {
			doc.Paths[r.path] = map[string]*operation{}
		}
		doc.Paths[r.path][strings.ToLower(r.method)] = r.operation(all)
	}
	doc.Components.Schemas = all
	return doc
}

func (r route) operation(all schemas) *operation {
	object, verb, _ := strings.Cut(r.name, ".")
	id := verb + strings.ToUpper(object[:1]) + object[1:]
	switch {
	case verb == "list" || verb == "import":
		id += "s"
	case r.name == "device.token":
		id = "signDeviceToken"
	case r.name == "device.config":
		id = "configureDevice"
	}
	op := &operation{
		ID: id, Tags: []string{strings.Split(strings.TrimPrefix(r.path, "/v1"), "/")[1]},
		Description: strings.TrimSpace(audiences[r.who] + " " + routeNotes[r.name]),
		Security:    []map[string][]string{{"token": {}}}, Parameters: r.parameterObjects(), Responses: map[string]bodyObject{},
	}
	if r.who == everyone {
		op.Security = append(op.Security, map[string][]string{})
	} else if r.who.admitsDevices() {
		op.Security = append(op.Security, map[string][]string{"device": {}})
	}
	if r.request != nil {
		op.RequestBody = &bodyObject{Content: all.content(r.request, true)}
	}
	for _, status := range r.statuses {
		success := bodyObject{Description: http.StatusText(status), Content: all.content(r.answer, false)}
		if r.paged {
			success.Headers = map[string]parameterObject{"Link": {Description: `The next page, as rel="next", if there is one.`, Schema: &schema{Type: "string"}}}
		}
		op.Responses[strconv.Itoa(status)] = success
	}
	codes := make([]string, len(errorKinds))
	for i, kind := range errorKinds {
		codes[i] = string(kind.code)
	}
	op.Responses["default"] = bodyObject{
		Description: "A refusal. So far the codes are " + strings.Join(codes, ", ") + ".",
		Headers:     map[string]parameterObject{"Retry-After": {Description: "The seconds to wait, if waiting helps.", Schema: &schema{Type: "integer"}}},
		Content:     all.content([]content{{jsonType, cmp.Or(r.refusal, reflect.TypeFor[client.Error]())}}, false),
	}
	return op
}

func (r route) parameterObjects() (objects []parameterObject) {
	for segment := range strings.SplitSeq(r.path, "/") {
		if name := strings.Trim(segment, "{}"); name != segment {
			objects = append(objects, parameterObject{Name: name, In: "path", Required: true, Schema: &schema{Type: "string"}})
		}
	}
	var scope []parameter
	object, _, _ := strings.Cut(r.name, ".")
	if r.who != wholeNode && r.who != everyone && object != "tenant" || object == "mqtt" {
		scope = append(scope, tenantParameter)
	}
	if object == "device" || object == "credential" || object == "revocation" || object == "ca" {
		scope = append(scope, siteParameter)
	}
	for _, p := range append(scope, r.parameters...) {
		one := parameterObject{Name: p.name, In: "query", Description: p.meaning, Required: p.name == "topic", Schema: &schema{Type: p.kind}}
		if p.kind == "array" {
			one.Schema.Items = &schema{Type: "string"}
		}
		objects = append(objects, one)
	}
	return objects
}

func (all schemas) content(forms []content, request bool) map[string]mediaObject {
	media := map[string]mediaObject{}
	for _, form := range forms {
		if media[form.mediaType] = (mediaObject{}); form.shape != nil {
			media[form.mediaType] = mediaObject{all.of(form.shape, request)}
		}
	}
	return media
}
