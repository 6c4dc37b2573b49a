package hass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/text"
)

const (
	// maxLines bounds the entities or states in one answer, so that a large home stays out of the prompt.
	maxLines = 50
	maxHours = 31 * 24 // of history

	notConfigured = "Home Assistant not configured. Set [hass].url and [hass].token in config.toml."
)

type toolArgs struct {
	Action   string  `json:"action" enum:"find,state,history,call,subscribe,unsubscribe"`
	Query    string  `json:"query,omitempty"`
	Entity   string  `json:"entity,omitempty"`
	Hours    float64 `json:"hours,omitempty"`
	Service  string  `json:"service,omitempty"`
	Data     object  `json:"data,omitempty"`
	Prompt   string  `json:"prompt,omitempty"`
	To       string  `json:"to,omitempty"`
	Cooldown *int    `json:"cooldown,omitempty"`
	Alert    bool    `json:"alert,omitempty"`
	ID       string  `json:"id,omitempty"`
}

// Actions declares the command and the tool.
func (h *Home) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{
			Name: "hass", Usage: "[debug|info|subs]", Help: "Show the connection to Home Assistant", Permission: permission(), Mode: action.Instant,
		}, h.command),
		action.New(action.Spec{
			Name: "hass", Permission: permission(), Ordered: true, Dormant: h.config.URL == "",
			Tool: "Home Assistant. subscribe runs prompt when entity (glob) changes; cooldown in s.",
		}, h.tool),
	}
}

func (h *Home) tool(ctx context.Context, call *action.Call, args toolArgs) (any, error) {
	if h.config.URL == "" {
		return nil, chat.Failed.Because(notConfigured)
	} else if args.Action == "unsubscribe" {
		return h.unsubscribe(ctx, call, args.ID)
	}
	s, err := h.connection(ctx)
	if err != nil {
		return nil, err
	}
	switch args.Action {
	case "find":
		return h.find(ctx, s, cmp.Or(args.Query, args.Entity))
	case "call":
		return h.call(ctx, s, call, args)
	case "subscribe":
		return h.subscribe(ctx, call, args)
	}
	ids, _ := idList(args.Entity)
	named, err := h.lookUp(ids)
	if err != nil {
		return nil, err
	} else if len(named) == 0 || len(named) > maxLines {
		return nil, fmt.Errorf("entity is required: from 1 to %d ids, with commas between", maxLines)
	}
	var blocks []string
	for _, e := range named {
		block := fmt.Sprintf("%s: %s since %s\n%s", e.title(), e.reading(), moment(e.Changed, call), text.Head(string(e.Attributes), 4000))
		if args.Action == "history" {
			if block, err = showHistory(ctx, s, call, e, cmp.Or(args.Hours, 24)); err != nil {
				return nil, err
			}
		}
		blocks = append(blocks, block)
	}
	return strings.Join(blocks, "\n\n"), nil
}

func moment(t time.Time, call *action.Call) string {
	return t.In(call.User.Location()).Format(time.DateTime)
}

// lookUp fails for an unknown entity, for which Home Assistant would report success.
func (h *Home) lookUp(ids []string) (named []*entity, err error) {
	for _, id := range ids {
		e := h.entity(id)
		if e == nil {
			return nil, fmt.Errorf("there is no entity %.80q; use find", id)
		}
		named = append(named, e)
	}
	return named, nil
}

// find lists the entities that have every word of a query in their id, name, device class or area.
func (h *Home) find(ctx context.Context, s *socket, query string) (string, error) {
	areas, err := areasOf(ctx, s)
	if err != nil {
		return "", err
	}
	words := strings.Fields(strings.ToLower(strings.NewReplacer("*", " ", ",", " ").Replace(query)))
	all := h.all()
	found := slices.DeleteFunc(slices.Clone(all), func(e *entity) bool {
		t := e.traits()
		about := strings.ToLower(e.ID + " " + t.Name + " " + t.Class + " " + areas[e.ID])
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(about, strings.TrimSuffix(word, "s")) })
	})
	var lines []string
	for _, e := range found[:min(len(found), maxLines)] {
		lines = append(lines, strings.TrimSuffix(e.title()+": "+e.reading()+", in "+text.Line(areas[e.ID], 100), ", in "))
	}
	if len(found) == 0 || len(found) > maxLines {
		lines = append(lines, fmt.Sprintf("%d entities match. Try other words.\nDomains: %s\nAreas: %s", len(found), census(all),
			text.Line(strings.Join(slices.Compact(slices.Sorted(maps.Values(areas))), ", "), 1500)))
	}
	return strings.Join(lines, "\n"), nil
}

// census counts entities by domain.
func census(all []*entity) string {
	counts := map[string]int{}
	for _, e := range all {
		counts[domainOf(e.ID)]++
	}
	var parts []string
	for _, domain := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(domain, " ", counts[domain]))
	}
	return text.Head(strings.Join(parts, ", "), 1500)
}

// areasOf names each entity's area, which is its device's unless it has its own.
func areasOf(ctx context.Context, s *socket) (map[string]string, error) {
	var areas, devices []struct {
		ID   string `json:"id"`
		Area string `json:"area_id"`
		Name string `json:"name"`
	}
	var registry struct {
		Entities []struct {
			ID     string `json:"ei"`
			Area   string `json:"ai"`
			Device string `json:"di"`
		}
	}
	results := object{"config/area_registry/list": &areas, "config/device_registry/list": &devices, "config/entity_registry/list_for_display": &registry}
	for command, result := range results {
		// A token that may not read a registry still finds entities by name.
		if err := s.ask(ctx, command, nil, result); err != nil && !errors.As(err, new(*refusal)) {
			return nil, err
		}
	}
	ofArea, ofDevice, ofEntity := map[string]string{}, map[string]string{}, map[string]string{}
	for _, area := range areas {
		ofArea[area.Area] = area.Name
	}
	for _, device := range devices {
		ofDevice[device.ID] = ofArea[device.Area]
	}
	for _, e := range registry.Entities {
		if name := cmp.Or(ofArea[e.Area], ofDevice[e.Device]); name != "" {
			ofEntity[e.ID] = name
		}
	}
	return ofEntity, nil
}

type pastState struct {
	State   string  `json:"s"`
	Seconds float64 `json:"lu"`
}

func (p pastState) time() time.Time { return time.Unix(int64(p.Seconds), 0) }

// history returns the recorded states of some entities, by id. period has a start_time at least.
func (s *socket) history(ctx context.Context, entities []*entity, period object) (past map[string][]pastState, err error) {
	var ids []string
	for _, e := range entities {
		ids = append(ids, e.ID)
	}
	args := object{"entity_ids": ids, "minimal_response": true, "no_attributes": true}
	maps.Copy(args, period)
	err = s.ask(ctx, "history/history_during_period", args, &past)
	return past, err
}

func showHistory(ctx context.Context, s *socket, call *action.Call, e *entity, hours float64) (string, error) {
	if hours < 0 || hours > maxHours {
		return "", fmt.Errorf("hours must be between 0 and %d", maxHours)
	}
	past, err := s.history(ctx, []*entity{e}, object{"start_time": time.Now().Add(-time.Duration(hours * float64(time.Hour)))})
	if err != nil {
		return "", err
	}
	states := past[e.ID]
	lines := []string{fmt.Sprintf("%s: %d states in the last %g hours", e.title(), len(states), hours)}
	shown := min(len(states), maxLines)
	if shown < len(states) {
		lines[0] += fmt.Sprintf(", of which %d are shown; ask for fewer hours to see all", shown)
	}
	for i := range shown {
		state := states[i*(len(states)-1)/max(shown-1, 1)]
		lines = append(lines, moment(state.time(), call)+" "+text.Line(state.State, 100))
	}
	return strings.Join(lines, "\n"), nil
}

func (h *Home) call(ctx context.Context, s *socket, call *action.Call, args toolArgs) (string, error) {
	name := strings.ToLower(strings.TrimSpace(args.Service))
	domain, service, ok := strings.Cut(name, ".")
	if !ok {
		return "", errors.New("service is required, such as light.turn_on")
	}
	data := object{}
	maps.Copy(data, args.Data)
	ids, _ := idList([]any{args.Entity, data["entity_id"]})
	var named []*entity
	if len(ids) > 0 {
		data["entity_id"] = strings.Join(ids, ",")
	}
	if data["entity_id"] != "all" {
		var err error
		if named, err = h.lookUp(ids); err != nil {
			return "", err
		}
	}
	if reason := (inspection{h, s, map[string]bool{}}).service(ctx, name, data); reason != "" {
		if err := h.askOwner(ctx, call, fmt.Sprintf("Call %s with %s? Claw asks because %s.", name, action.ForModel(data), reason)); err != nil {
			return "", err
		}
		var err error
		if s, err = h.connection(ctx); err != nil { // the answer may have taken minutes
			return "", err
		}
	}

	var answer struct{ Response any }
	request := object{"domain": domain, "service": service, "service_data": data}
	err := s.ask(ctx, "call_service", request, &answer)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.Key == "service_lacks_response_request" { // it has not run
		request["return_response"] = true
		err = s.ask(ctx, "call_service", request, &answer)
	}
	lines := []string{"Called " + name + "."}
	for _, before := range named[:min(len(named), maxLines)] {
		if e := h.entity(before.ID); e != nil {
			lines = append(lines, e.title()+": "+e.reading())
		}
	}
	if answer.Response != nil {
		lines = append(lines, action.ForModel(answer.Response))
	}
	return strings.Join(lines, "\n"), err
}
