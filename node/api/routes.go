package api

import (
	"net/http"
	"reflect"

	"weir/node/api/client"
)

func (s *Server) addRoutes() {
	const ok, created = http.StatusOK, http.StatusCreated
	s.read("/mqtt", everyone, "mqtt.connect", writes(s.serveMQTT, nil).answering(http.StatusSwitchingProtocols))
	s.read("/v1/ca", everyone, "ca.show", writes(s.serveCA, []content{{mediaType: pemType}}))
	s.read("/v1/openapi.json", everyone, "openapi.show", writes(s.serveDocument, []content{{mediaType: jsonType}}))
	s.read("/healthz", everyone, "health.show", probe(s, s.Health))
	s.read("/readyz", everyone, "readiness.show", probe(s, s.readiness))
	s.read("/metrics", wholeNode, "metrics.read", writes(s.serveMetrics, []content{{mediaType: textType}}))
	s.read("/v1/status", wholeNode, "status.show", answer(s, s.status))
	s.read("/v1/audit", wholeNode, "audit.run", writes(s.serveAudit, inJSON[client.Audit]()))
	s.read("/v1/doctor", wholeNode, "doctor.run", writes(s.doctor, inJSON[client.Diagnosis](), doctorParameters...))
	s.change("POST /v1/warnings/damage/dismiss", wholeNode, "damage.dismiss", answer(s, s.dismissDamage))
	s.change("POST /v1/backup", wholeNode, "node.backup", writes(s.backup, []content{{mediaType: backupType}}))

	published, replayed := inJSON[client.Published](), []content{{linesType, reflect.TypeFor[client.Line]()}, {mediaType: eventsType}}
	s.publish("/v1/publish", "event.publish", writes(s.publishing((*publication).readOne), published, eventParameters...).reading([]content{{mediaType: "*/*"}}))
	s.publish("/v1/publish/batch", "batch.publish", writes(s.publishing((*publication).readBatch), published).reading(inJSON[client.Batch]()))
	s.read("/v1/streams/{name}/events", ownStreams, "events.read", writes(s.replay, replayed, replayParameters...))
	s.read("/v1/tail", ownTenant, "tail.read", answer(s, s.tail).taking(tailParameters))
	s.read("/v1/topics", ownTenant, "topic.list", answer(s, s.topics).taking(topicParameters))

	imports := writes(s.importDevices, inJSON[[]client.Imported]()).reading(inJSON[client.Import]()).answering(created, ok)
	imports.refusal = reflect.TypeFor[client.ImportError]()
	s.read("/v1/devices", anyTenant, "device.list", writesPage[client.Device](s.listDevices))
	s.read("/v1/devices/{name}", ownTenant, "device.show", answer(s, s.showDevice))
	s.read("/v1/activity", anyTenant, "activity.show", answer(s, s.activity).taking(activityParameters))
	s.read("/v1/revocations", anyTenant, "revocation.list", writesPage[client.Revocation](s.listRevocations))
	s.change("POST /v1/devices", ownTenant, "device.add", accept(s, created, s.addDevice))
	s.change("POST /v1/import", ownTenant, "device.import", imports)
	s.change("PATCH /v1/devices/{name}", ownTenant, "device.set", accept(s, ok, s.setDevice))
	s.change("DELETE /v1/devices/{name}", ownTenant, "device.revoke", answer(s, s.revokeDevice))
	s.change("POST /v1/devices/{name}/disconnect", ownTenant, "device.disconnect", answer(s, s.disconnectDevice))
	s.change("POST /v1/devices/{name}/rotate", ownTenant, "device.rotate", accept(s, ok, s.rotate))
	s.change("POST /v1/devices/{name}/token", ownTenant, "device.token", accept(s, ok, s.signToken))
	s.change("POST /v1/devices/{name}/config", ownTenant, "device.config", accept(s, ok, s.configure))
	s.change("POST /v1/devices/{name}/credentials", ownTenant, "credential.add", accept(s, created, s.addCredential))
	s.change("DELETE /v1/devices/{name}/credentials/{id}", ownTenant, "credential.remove", answer(s, s.removeCredential))

	s.read("/v1/roles", ownTenant, "role.list", list(s, s.listRoles, keyOfRole))
	s.read("/v1/roles/{name}", ownTenant, "role.show", answer(s, s.showRole))
	s.change("POST /v1/roles", ownTenant, "role.add", accept(s, created, s.addRole))
	s.change("PATCH /v1/roles/{name}", ownTenant, "role.set", accept(s, ok, s.setRole))
	s.change("DELETE /v1/roles/{name}", ownTenant, "role.remove", remove(s.removeRole))

	s.read("/v1/issuers", ownTenant, "issuer.list", list(s, s.listIssuers, keyOfIssuer))
	s.read("/v1/issuers/{name}", ownTenant, "issuer.show", answer(s, s.showIssuer))
	s.change("POST /v1/issuers", ownTenant, "issuer.add", accept(s, created, s.addIssuer))
	s.change("PATCH /v1/issuers/{name}", ownTenant, "issuer.set", accept(s, ok, s.setIssuer))
	s.change("DELETE /v1/issuers/{name}", ownTenant, "issuer.remove", remove(s.removeIssuer))

	s.read("/v1/streams", anyTenant, "stream.list", list(s, s.listStreams, keyOfStream))
	s.read("/v1/streams/{name}", ownTenant, "stream.show", answer(s, s.showStream))
	s.change("POST /v1/streams", ownTenant, "stream.add", accept(s, created, s.addStream))
	s.change("PATCH /v1/streams/{name}", ownTenant, "stream.set", accept(s, ok, s.setStream))
	s.change("DELETE /v1/streams/{name}", ownTenant, "stream.remove", remove(s.removeStream))

	s.read("/v1/routes", anyTenant, "route.list", list(s, s.listEventRoutes, keyOfEventRoute))
	s.read("/v1/routes/{name}", ownTenant, "route.show", answer(s, s.showEventRoute))
	s.change("POST /v1/routes", ownTenant, "route.add", accept(s, created, s.addEventRoute))
	s.change("PATCH /v1/routes/{name}", ownTenant, "route.set", accept(s, ok, s.setEventRoute))
	s.change("DELETE /v1/routes/{name}", ownTenant, "route.remove", remove(s.removeEventRoute))

	// These are closed to a tenant's token, since a bridge has the node dial any address.
	s.read("/v1/bridges", wholeNode, "bridge.list", list(s, s.listBridges, keyOfBridge))
	s.read("/v1/bridges/{name}", wholeNode, "bridge.show", answer(s, s.showBridge))
	s.change("POST /v1/bridges", wholeNode, "bridge.add", accept(s, created, s.addBridge))
	s.change("PATCH /v1/bridges/{name}", wholeNode, "bridge.set", accept(s, ok, s.setBridge))
	s.change("DELETE /v1/bridges/{name}", wholeNode, "bridge.remove", remove(s.removeBridge))

	s.read("/v1/groups", anyTenant, "group.list", writesPage[client.Group](s.listGroups))
	s.read("/v1/groups/{name}", ownTenant, "group.show", answer(s, s.showGroup))
	s.read("/v1/groups/{name}/position", ownTenant, "position.show", answer(s, s.locateGroup))
	s.read("/v1/groups/{name}/dead-letters", ownTenant, "deadLetter.list", answer(s, s.deadLetters).taking(sampleParameters))
	s.change("POST /v1/groups", ownTenant, "group.add", accept(s, created, s.addGroup))
	s.change("PATCH /v1/groups/{name}", ownTenant, "group.set", accept(s, ok, s.setGroup))
	s.change("DELETE /v1/groups/{name}", ownTenant, "group.remove", remove(s.removeGroup))
	s.change("POST /v1/groups/{name}/seek", ownTenant, "group.seek", accept(s, ok, s.seekGroup))
	s.change("POST /v1/groups/{name}/redrive", ownTenant, "group.redrive", answer(s, s.redriveGroup))
	s.consume("/v1/groups/{name}/pull", "events.pull", consuming(s, membership.pull))
	s.consume("/v1/groups/{name}/answer", "events.answer", consuming(s, membership.answer))
	s.consume("/v1/groups/{name}/leave", "group.leave", consuming(s, membership.leave))

	s.read("/v1/tenants", ownTenant, "tenant.list", list(s, s.listTenants, keyOfTenant))
	s.read("/v1/tenants/{name}", ownTenant, "tenant.show", answer(s, s.showTenant))
	s.change("POST /v1/tenants", wholeNode, "tenant.add", accept(s, created, s.addTenant))
	s.change("PATCH /v1/tenants/{name}", wholeNode, "tenant.set", accept(s, ok, s.setTenant))
	s.change("DELETE /v1/tenants/{name}", wholeNode, "tenant.remove", remove(s.removeTenant))

	s.read("/v1/tokens", ownTenant, "token.list", list(s, s.listTokens, keyOfToken))
	s.change("POST /v1/tokens", ownTenant, "token.add", accept(s, created, s.addToken))
	s.change("DELETE /v1/tokens/{name}", ownTenant, "token.remove", remove(s.removeToken))

	s.read("/v1/nodes", wholeNode, "node.list", list(s, s.listNodes, keyOfNode))
	s.read("/v1/nodes/{name}", wholeNode, "node.show", answer(s, s.showNode))
	s.change("POST /v1/invitations", wholeNode, "node.invite", accept(s, created, s.invite))
	s.change("POST /v1/join", wholeNode, "node.join", accept(s, ok, s.join))
	s.change("PATCH /v1/nodes/{name}", wholeNode, "node.set", accept(s, ok, s.setNode))
	s.change("DELETE /v1/nodes/{name}", wholeNode, "node.remove", remove(s.removeNode))
}
