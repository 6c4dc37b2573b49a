package skills

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/document"
	"claw/internal/gateway"
	"claw/internal/text"
)

// maxPrompt bounds the list in the system text, in bytes. Descriptions shrink to fit.
const maxPrompt = 4000

func offered(e Entry) bool { return e.Status == Eligible && e.skill.byModel }

func keep(entries []Entry, wanted func(Entry) bool) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !wanted(e) })
}

func prompt(entries []Entry) string {
	entries = keep(entries, offered)
	if len(entries) == 0 {
		return ""
	}
	const heading, least = "Skills (load one with the skill tool before a task that it covers):", 16
	fits := func(entries []Entry, room int) bool { return len(heading+describe(entries, room)) <= maxPrompt }
	if fits(entries, least) {
		room := sort.Search(maxDescription+1, func(room int) bool { return !fits(entries, room+1) })
		return heading + describe(entries, max(room, least))
	}
	shown := sort.Search(len(entries), func(i int) bool { return !fits(entries[:i+1], 0) })
	return heading + describe(entries[:shown], 0) + "\nGive the tool a keyword to search all skills."
}

// describe gives each skill a line, with at most room bytes of its description.
func describe(entries []Entry, room int) string {
	var lines strings.Builder
	for _, e := range entries {
		lines.WriteString("\n" + e.Name)
		if room > 0 {
			lines.WriteString(": " + text.Head(e.Description, room))
		}
	}
	return lines.String()
}

func (c *catalog) find(name string) (Entry, bool) {
	i, ok := slices.BinarySearchFunc(c.entries, normalName(name), func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	if !ok {
		return Entry{}, false
	}
	return c.entries[i], true
}

func (e Entry) usable() error {
	if e.Status == Eligible {
		return nil
	}
	return chat.Failed.Because(fmt.Sprintf("The skill %s is %s (%s).", e.Name, e.Status, e.Reason))
}

// instructions reads a skill's body, and says where its files are.
func (k *skill) instructions() (string, error) {
	content, err := readFile(k.files, k.file, maxFile)
	if err != nil {
		return "", err
	}
	_, body, err := split(content)
	if k.dir == "" {
		return body, err
	}
	body = strings.NewReplacer("{baseDir}", k.dir, "${CLAUDE_SKILL_DIR}", k.dir).Replace(body)
	return fmt.Sprintf("[This skill's paths are relative to %s. Run its scripts from there with shell; read a file with skill name=%s/PATH.]\n\n%s", k.dir, k.name, body), err
}

// Actions declares /skills and the tool.
func (l *Library) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{Name: "skills", Help: "List your skills and their status", Mode: action.Aside, Permission: permission()}, l.command),
		action.New(action.Spec{Name: "skill", Tool: "Load a skill's instructions.", Permission: permission(), Repeatable: true}, l.tool),
	}
}

type arguments struct {
	Name string `json:"name"`
}

func (l *Library) tool(ctx context.Context, call *action.Call, args arguments) (any, error) {
	c := l.catalog(call, true)
	name, file, _ := strings.Cut(strings.Trim(args.Name, "/ "), "/")
	e, ok := c.find(name)
	if !ok {
		word := strings.ToLower(name)
		similar := keep(c.entries, func(e Entry) bool {
			return offered(e) && strings.Contains(strings.ToLower(e.Name+" "+e.Description), word)
		})
		if len(similar) == 0 {
			return nil, fmt.Errorf("there is no skill %q", text.Line(name, 64))
		}
		return nil, fmt.Errorf("there is no skill %q, but there are:%s", text.Line(name, 64), describe(similar[:min(len(similar), 20)], 300))
	}
	if err := e.usable(); err != nil {
		return nil, err
	}
	if file != "" {
		content, err := readFile(e.skill.files, file, maxFile)
		if err != nil {
			return nil, err
		}
		return document.Text(ctx, content, "text/plain", file)
	}
	if call.ByModel && !e.skill.byModel {
		return nil, fmt.Errorf("only the user can start this skill, with /%s", e.Name)
	}
	return e.skill.instructions()
}

// Claims reports whether /word calls one of the caller's skills.
func (l *Library) Claims(call *action.Call, word string) bool {
	e, ok := l.catalog(call, false).find(word)
	return ok && (e.skill.byUser || e.Status == Broken)
}

// Offer is the middleware that names the skills in the prompt, and expands "/name request".
func (l *Library) Offer(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		if turn.Message.Purpose == chat.Note || ctx.Err() != nil {
			return next(ctx, turn)
		}
		if list := l.catalog(&turn.Call, false).prompt; list != "" {
			turn.Instructions = append(turn.Instructions, list)
		}
		if err := l.expand(&turn.Call); err != nil {
			return chat.Reply{}, err
		}
		return next(ctx, turn)
	}
}

func (l *Library) expand(call *action.Call) error {
	line, slash := strings.CutPrefix(strings.TrimSpace(call.Message.Text), "/")
	if !slash || call.Message.Purpose != chat.Talk {
		return nil
	}
	request := strings.TrimLeftFunc(line, func(r rune) bool { return !unicode.IsSpace(r) })
	word := strings.TrimSuffix(line, request)
	if strings.Contains(word, "/") || !l.Claims(call, word) {
		return nil
	}
	e, ok := l.catalog(call, true).find(word)
	if !ok {
		return nil
	} else if err := e.usable(); err != nil {
		return err
	}
	body, err := e.skill.instructions()
	// Each copy of the request counts against a message's limit.
	request = strings.TrimSpace(request)
	body = strings.Replace(body, "$ARGUMENTS", request, chat.MaxText/(len(request)+1))
	call.Message.Text = fmt.Sprintf("<skill name=%q>\n%s\n</skill>\n[The user started this skill. Follow it.]\n/%s", e.Name, body, line)
	return err
}

// Status is the line in /status.
func (l *Library) Status(_ context.Context, call *action.Call) string {
	if !l.allows(call.User) {
		return ""
	}
	entries := l.catalog(call, false).entries
	return fmt.Sprintf("Skills: %d total, %d eligible", len(entries), len(withStatus(entries, Eligible)))
}

func withStatus(entries []Entry, status Status) []Entry {
	return keep(entries, func(e Entry) bool { return e.Status == status })
}

func (l *Library) command(_ context.Context, call *action.Call, _ action.None) (any, error) {
	entries := l.catalog(call, true).entries
	eligible := withStatus(entries, Eligible)
	var out strings.Builder
	fmt.Fprintf(&out, "Skills (%d eligible of %d)", len(eligible), len(entries))
	if len(eligible) > 0 {
		out.WriteString("\n\nEligible:")
	}
	for _, e := range eligible {
		fmt.Fprintf(&out, "\n  %s - %s", strings.TrimSpace(e.Emoji+" "+e.Name), text.Head(e.Description, 100))
	}
	for _, group := range []struct {
		status        Status
		heading, mark string
	}{{Flagged, "Flagged", "⚠️ "}, {Ineligible, "Ineligible", ""}, {Broken, "Not loaded", ""}} {
		members := withStatus(entries, group.status)
		if len(members) > 0 {
			fmt.Fprintf(&out, "\n\n%s (%d):", group.heading, len(members))
		}
		for _, e := range members {
			fmt.Fprintf(&out, "\n  %s%s - %s", group.mark, e.Name, e.Reason)
			if e.Status == Flagged && call.User.Rank == chat.Owner {
				fmt.Fprintf(&out, "\n    If you have read it and trust it, set trust = %q under [skills.%s].", e.Fingerprint, e.Name)
			}
		}
	}
	return out.String(), nil
}
