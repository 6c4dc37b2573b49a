package config

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// WhatsApp configures the WhatsApp channel.
type WhatsApp struct {
	// Owners and Members are phone numbers, in digits once they are checked.
	Owners  []string `toml:"owners"`
	Members []string `toml:"members"`
	Pace    bool     `toml:"pace"`
}

func (w *WhatsApp) defaults() { w.Pace = true }

func (w *WhatsApp) check() error {
	return cmp.Or(phoneNumbers("owners", w.Owners), phoneNumbers("members", w.Members))
}

func phoneNumbers(key string, numbers []string) (err error) {
	for i := range numbers {
		if numbers[i], err = PhoneNumber(numbers[i]); err != nil {
			return badKey(key, "%v", err)
		}
	}
	return nil
}

// PhoneNumber reads an international number as people write or paste it, and returns its digits.
func PhoneNumber(typed string) (string, error) {
	digits := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Dash, unicode.Cf) || strings.ContainsRune("()./", r) {
			return -1
		}
		return r
	}, strings.Replace(typed, "(0)", "", 1))
	digits = strings.TrimPrefix(strings.TrimPrefix(digits, "+"), "00")
	if len(digits) < 7 || len(digits) > 15 || digits[0] == '0' || strings.Trim(digits, "0123456789") != "" {
		return "", fmt.Errorf("%q is not a phone number with its country code, such as \"+44 7700 900123\"", typed)
	}
	return digits, nil
}
