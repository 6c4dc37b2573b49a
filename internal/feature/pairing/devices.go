package pairing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

// Devices lists the paired devices that a user may manage, the last used first: their own, or for the owner all.
func (s *Service) Devices(ctx context.Context, user chat.User) ([]access.Device, error) {
	if user.ID == "" { // a stranger; to the directory, "" means everyone
		return nil, nil
	}
	whose := user.ID
	if user.Rank == chat.Owner {
		whose = ""
	}
	devices, err := s.Gateway.Directory.Devices(s.Gateway.DB.Read(ctx), whose)
	return slices.DeleteFunc(devices, func(d access.Device) bool { return d.Vouched }), err
}

// Label names the one of the user's Devices whose id starts with prefix.
func (s *Service) Label(ctx context.Context, user chat.User, prefix, name string) (access.Device, error) {
	device, err := s.find(ctx, user, prefix)
	if err != nil {
		return device, err
	}
	device.Label = label(name)
	return device, s.Gateway.DB.Write(ctx, func(tx *store.Tx) error { return s.Gateway.Directory.LabelDevice(tx, device.ID, device.Label) })
}

// Unpair removes the one of the user's Devices whose id starts with prefix, with its tokens, connections and work.
func (s *Service) Unpair(ctx context.Context, user chat.User, prefix string) (access.Device, error) {
	device, err := s.find(ctx, user, prefix)
	if err != nil {
		return device, err
	}
	return device, s.Gateway.DB.Write(ctx, func(tx *store.Tx) error { return s.Gateway.Evict(tx, device) })
}

// find fails with chat.Refused unless exactly one device fits.
func (s *Service) find(ctx context.Context, user chat.User, prefix string) (access.Device, error) {
	devices, err := s.Devices(ctx, user)
	if err != nil {
		return access.Device{}, err
	}
	devices = slices.DeleteFunc(devices, func(d access.Device) bool { return prefix == "" || !strings.HasPrefix(d.ID, strings.ToLower(prefix)) })
	prefix = text.Line(prefix, maxName)
	switch len(devices) {
	case 0:
		return access.Device{}, chat.Refused.Because(fmt.Sprintf("No device found matching prefix '%s'", prefix))
	case 1:
		return devices[0], nil
	}
	return access.Device{}, chat.Refused.Because(fmt.Sprintf("%d devices match prefix '%s'. Give more of the ID:%s", len(devices), prefix, s.table(ctx, user, devices)))
}

// table is a line for each device, which names the user of any that is not the reader's.
func (s *Service) table(ctx context.Context, reader chat.User, devices []access.Device) string {
	const minute = "2006-01-02 15:04"
	var table strings.Builder
	for _, d := range devices {
		fmt.Fprintf(&table, "\n  %.8s | paired: %s | seen: %s | %s", d.ID, d.Paired.UTC().Format(minute), d.Seen.UTC().Format(minute), d.Label)
		if user, err := s.Gateway.Directory.User(ctx, d.UserID); err == nil && user.ID != reader.ID {
			fmt.Fprintf(&table, " | %s (%s)", user.Name, user.Rank)
		}
	}
	return table.String()
}

func label(typed string) string { return text.Line(text.Clean(typed), maxName) }
