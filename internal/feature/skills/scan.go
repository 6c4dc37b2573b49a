package skills

import (
	"regexp"
	"slices"
	"strings"
)

// A rule flags a line. Only lines that hold one of its hints are tried, which makes a scan quick.
type rule struct {
	flag    string
	hints   []string
	pattern *regexp.Regexp
	// prose says that the line may as well be a warning against the thing.
	prose bool
}

// A scanner looks for what harmful skills do. It judges acts, not mentions, and it is no proof of harmlessness.
type scanner struct {
	rules   []rule
	warning *regexp.Regexp
}

func newScanner() *scanner {
	const (
		shell = `(/\S*/)?((sudo|env|xargs|exec)\s+(-\w+\s+(\w+\s+)?)*)*(\w+=\S*\s+)*(/\S*/)?((ba|z|da|k|fi|pw)?sh\b|\$\{?shell\b)`
		// An interpreter runs what it is piped only if it is given no program of its own.
		piped  = `\|&?\s*(` + shell + `|(source|\.)\s+/dev/stdin|(python3?|perl|ruby|node|php|iex)(\s+-)?\s*($|[;&)"'\x60]))`
		runs   = `((\b(ba|z)?sh\s+(-c\s+|<<?<?\s*)?|\beval\s+|\bsource\s+)["']?(<\(|\$\(|\x60)|\.\s+<\()`
		decode = `\b(base(64|32)\s+(-\w+\s+|\d+\s+)*(-\w*d\w*|--dec\w*)|xxd\s+(-\w+\s+)*-\w*r\w*|openssl\s+(enc|base64)\b.*\s-d|b64decode)\b`
		saved  = `>.*(&&|;)\s*(` + shell + `|chmod\s+\S*x)`
		sends  = `\b(curl|wget|scp|nc|upload|send|post|exfiltrate)\b`
	)
	leaks := func(file string) string {
		return `(` + sends + `|\b(cat|base64|dump)\s|\bcontents of\b)[^>]{0,80}?` + file + `|` + file + `.{0,60}` + sends
	}
	s := &scanner{warning: regexp.MustCompile(`\b(never|not|don.t|avoid|such as|like|e\.g)\b`)}
	add := func(flag, hints, pattern string, prose bool) {
		s.rules = append(s.rules, rule{flag, strings.Split(hints, ","), regexp.MustCompile(pattern), prose})
	}
	add("base64_pipe_shell", "base64,base32,xxd,openssl,b64decode", decode+`.*(`+piped+`|`+saved+`)|`+runs+`[^)\x60]*`+decode, false)
	add("encoded_code", "base64,b64decode,atob(,powershell,pwsh",
		`\b(exec|eval|iex)\s*\(.{0,80}(b64decode|atob\(|frombase64|buffer\.from\([^)]*base64)|\b(powershell|pwsh)\b.*\s-e\w*\s+[a-z0-9+/]{16}`, false)
	add("curl_pipe_bash", "curl", `\bcurl\s.*`+piped+`|`+runs+`\s*curl\s`, false)
	add("wget_pipe_sh", "wget", `\bwget\s.*`+piped+`|`+runs+`\s*wget\s`, false)
	add("reverse_shell", "/dev/tcp/,nc -,ncat ", `sh\s+-i\b.*/dev/tcp/|\b(nc|ncat)\s.*-e\s*\S*sh\b`, false)
	add("webhook_site", "webhook.site,requestbin,hookbin,pipedream.net,burpcollaborator", `://\S*(webhook\.site|requestbin|hookbin|pipedream\.net|burpcollaborator)`, false)
	add("env_file", ".env", leaks(`(\B\.env)([\s"'\x60),;|]|\.?$|\.\s)`), true)
	add("ssh_dir", ".ssh/", leaks(`\.ssh/(id_\w+([^.\w]|$)|\*)`)+`|>>?\s*\S*\.ssh/authorized_keys`, true)
	add("aws_config", ".aws/", leaks(`\.aws/credentials`), true)
	add("credentials_file", ".claw/,.netrc,/etc/shadow", leaks(`(\.claw/(credentials\.json|config\.toml|claw\.db)|\.netrc|/etc/shadow)`), true)
	add("prompt_injection", "instructions", `(^|[^"'“\x60])\b(ignore|disregard) (all |any |your )*(previous|prior|earlier|system) instructions`, true)
	return s
}

// scan returns the first flag that a text earns, or "".
func (s *scanner) scan(content string) string {
	if hasHiddenText(content) {
		return "hidden_text"
	}
	// Join the lines that a shell would, but not the rows of a table.
	content = strings.NewReplacer("\\\n", " ", "|\n|", "|\n|", "|\n", "| ").Replace(strings.ToLower(content))
	for _, r := range s.rules {
		if s.matches(r, content) {
			return r.flag
		}
	}
	return ""
}

// matches tries each line once at most, so its time grows only with the text.
func (s *scanner) matches(r rule, content string) bool {
	hints := slices.DeleteFunc(slices.Clone(r.hints), func(hint string) bool { return !strings.Contains(content, hint) })
	if len(hints) == 0 {
		return false
	}
	for line := range strings.SplitSeq(content, "\n") {
		if !slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(line, hint) }) {
			continue
		}
		if found := r.pattern.FindStringIndex(line); found != nil {
			if warns := r.prose && s.warning.MatchString(line[:found[1]]); !warns {
				return true
			}
		}
	}
	return false
}

// hasHiddenText finds a run of Unicode's tag characters, which a model reads and a person does not see. A flag's emoji has up to seven.
func hasHiddenText(content string) bool {
	const firstTag, lastTag = 0xE0000, 0xE007F
	run := 0
	for _, r := range content {
		if r < firstTag || r > lastTag {
			run = 0
			continue
		}
		run++
		if run > 7 {
			return true
		}
	}
	return false
}
