package hass

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// An inspection finds out whether a service call could unlock a door, open a
// garage or disarm an alarm, itself or through groups, scenes, scripts and
// automations. What cannot be known counts as if it could.
//
// Its methods return the reason to ask the owner, or "" if there is none.
type inspection struct {
	*Home
	socket *socket
	seen   map[string]bool // service and entity, so that loops end
}

func oneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

const (
	// harmless are the domains whose services reach nothing else.
	harmless = `calendar camera climate counter date datetime fan humidifier image input_datetime input_number input_text lawn_mower light
		logbook media_player notify number persistent_notification shopping_list siren system_log text time timer todo tts vacuum valve water_heater weather`
	// inspected are those for which it depends on the entity.
	inspected = `alarm_control_panel automation button cover homeassistant input_boolean input_button input_select lock scene script select switch`
)

func (in inspection) service(ctx context.Context, name string, data object) string {
	domain, service, _ := strings.Cut(name, ".")
	switch {
	case oneOf(domain, harmless), oneOf(name, "homeassistant.update_entity lock.lock cover.close_cover"):
		return ""
	case domain == "script" && !oneOf(service, "turn_on turn_off toggle reload"):
		return in.one(ctx, "script.turn_on", name)
	case name == "scene.apply":
		if states, ok := data["entities"].(object); ok {
			return in.each(ctx, name, slices.Sorted(maps.Keys(states)))
		}
		fallthrough
	case !oneOf(domain, inspected), domain == "homeassistant" && !oneOf(service, "turn_on turn_off toggle"):
		return "Claw cannot tell what " + name + " does"
	}
	ids, known := in.targets(ctx, domain, data)
	if !known {
		return "Claw cannot tell what " + name + " reaches"
	}
	return in.each(ctx, name, ids)
}

// targets lists the entities that a call's data names, directly or by area, device, floor or label.
func (in inspection) targets(ctx context.Context, domain string, data object) (ids []string, known bool) {
	ids, known = idList(data["entity_id"])
	indirect := object{}
	for key := range strings.FieldsSeq("area_id device_id floor_id label_id") {
		if value, ok := data[key]; ok {
			_, literal := idList(value)
			indirect[key], known = value, known && literal
		}
	}
	if known && len(indirect) > 0 {
		var found struct {
			Entities []string `json:"referenced_entities"`
		}
		known = in.socket.ask(ctx, "extract_from_target", object{"target": indirect}, &found) == nil
		ids = append(ids, found.Entities...)
	}
	if slices.Contains(ids, "all") || len(ids)+len(indirect) == 0 {
		ids = nil
		for _, e := range in.all() {
			ids = append(ids, e.ID)
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool {
		return domain != "homeassistant" && in.entity(id) != nil && !oneOf(domainOf(id), domain+" group")
	}), known
}

// idList reads ids as Home Assistant does: a list, or a text with commas. A template is not literal.
func idList(value any) (ids []string, literal bool) {
	switch v := value.(type) {
	case nil:
		return nil, true
	case string:
		return strings.FieldsFunc(strings.ToLower(v), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), !strings.Contains(v, "{")
	case []any:
		literal = true
		for _, item := range v {
			more, plain := idList(item)
			ids, literal = append(ids, more...), literal && plain
		}
	}
	return ids, literal
}

func (in inspection) each(ctx context.Context, service string, ids []string) string {
	for _, id := range ids {
		if reason := in.one(ctx, service, id); reason != "" {
			return reason
		}
	}
	return ""
}

func (in inspection) one(ctx context.Context, service, id string) string {
	if in.seen[service+" "+id] {
		return ""
	}
	in.seen[service+" "+id] = true
	e := in.entity(id)
	if e == nil {
		return "Claw cannot tell what " + id + " is"
	}
	t := e.traits()
	name := nameOf(e)
	switch domainOf(id) {
	case "lock":
		return "it may unlock " + e.title()
	case "alarm_control_panel":
		// From one armed mode to another can leave less armed.
		if !strings.HasPrefix(service, "alarm_control_panel.alarm_arm_") || e.State != "disarmed" {
			return "it may disarm " + e.title()
		}
	case "cover":
		const shades = "awning blind curtain shade"
		namedLikeADoor := name.isEntrance() && !oneOf(t.Class, shades)
		if namedLikeADoor || oneOf(t.Class, "garage gate door") {
			return "it may open " + e.title()
		} else if t.Class == "" && len(t.Members) == 0 && !name.has(shades+" shutter window") {
			return "Claw cannot tell whether " + e.title() + " is a door, as it has no device class"
		}
	case "switch", "button", "select", "input_boolean", "input_button", "input_select": // a relay often works a door
		guards := name.isEntrance() || name.has("lock unlock unlatch opener alarm disarm")
		if guards && !name.has("light lamp") {
			return e.title() + " may work a door or an alarm"
		}
	case "scene":
		if len(t.Members) == 0 {
			return "Claw cannot tell what " + e.title() + " does"
		}
		service = "scene.apply"
	case "script":
		return in.program(ctx, e, "script/config", "sequence")
	case "automation":
		return in.program(ctx, e, "automation/config", "actions", "action")
	}
	return in.each(ctx, service, t.Members)
}

// A name is the words of an entity's id and of what people call it.
type name []string

func nameOf(e *entity) name {
	return strings.FieldsFunc(strings.ToLower(e.ID+" "+e.traits().Name), func(r rune) bool { return !unicode.IsLetter(r) })
}

// has reports whether a word, or its singular, is in a list.
func (n name) has(list string) bool {
	return slices.ContainsFunc(n, func(word string) bool { return oneOf(word, list) || oneOf(strings.TrimSuffix(word, "s"), list) })
}

func (n name) isEntrance() bool {
	return n.has("gate door frontdoor backdoor tor hoftor tür haustür türöffner porte portail porta cancello puerta portón deur voordeur poort") ||
		slices.ContainsFunc(n, func(word string) bool { return strings.HasPrefix(word, "gara") })
}

// program inspects the steps of a script or an automation, which lie under one of some keys.
func (in inspection) program(ctx context.Context, e *entity, command string, keys ...string) string {
	var answer struct{ Config object }
	if in.socket.ask(ctx, command, object{"entity_id": e.ID}, &answer) == nil {
		for _, key := range keys {
			if steps, ok := answer.Config[key]; ok {
				return in.steps(ctx, steps)
			}
		}
	}
	return "Claw cannot tell what " + e.title() + " does"
}

func (in inspection) steps(ctx context.Context, steps any) string {
	list, ok := steps.([]any)
	if !ok {
		list = []any{steps}
	}
	for _, item := range list {
		if step, ok := item.(object); ok {
			if reason := in.step(ctx, step); reason != "" {
				return reason
			}
		}
	}
	return ""
}

func (in inspection) step(ctx context.Context, step object) string {
	const unknown = "Claw cannot tell what one of its steps does"
	for _, key := range []string{"action", "service", "service_template"} {
		name, ok := step[key].(string)
		if !ok {
			continue
		}
		// Home Assistant lets later ones replace earlier ones.
		data := object{}
		for _, part := range []any{step["data"], step["data_template"], step["target"]} {
			fields, plain := part.(object)
			if part != nil && !plain && !oneOf(domainOf(name), harmless) {
				return unknown
			}
			maps.Copy(data, fields)
		}
		if id, ok := step["entity_id"]; ok {
			data["entity_id"] = id
		}
		if strings.Contains(name, "{") {
			return unknown
		}
		return in.service(ctx, strings.ToLower(name), data)
	}
	if scene, ok := step["scene"]; ok {
		return in.service(ctx, "scene.turn_on", object{"entity_id": scene})
	}
	if domain, ok := step["domain"].(string); ok && step["condition"] == nil { // a device action
		return in.service(ctx, domain+".device_action", object{"entity_id": in.registered(ctx, fmt.Sprint(step["entity_id"]))})
	}
	if step["event"] != nil {
		return unknown
	}
	return in.steps(ctx, slices.Concat(nested(step, "sequence"), nested(step, "parallel"), nested(step, "repeat"),
		nested(step, "choose"), nested(step, "default"), nested(step, "then"), nested(step, "else")))
}

// registered finds an entity by its id in the registry. A device action uses that, and so reaches hidden entities, which its device as a target would not.
func (in inspection) registered(ctx context.Context, id string) string {
	var entries []struct {
		ID     string `json:"id"`
		Entity string `json:"entity_id"`
	}
	_ = in.socket.ask(ctx, "config/entity_registry/list", nil, &entries) // an id that stays unknown is a reason to ask
	for _, entry := range entries {
		if entry.ID == id {
			return entry.Entity
		}
	}
	return id
}

func nested(step object, key string) []any {
	if list, ok := step[key].([]any); ok {
		return list
	}
	return []any{step[key]}
}
