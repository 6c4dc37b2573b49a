// Package mqtt is the channel for devices on an MQTT broker (3.1.1, QoS 1, with a persistent session).
//
// The command topic, and each topic below it, is a source and a chat. A broker
// does not say who published, so every source is unproven.
package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/text"
)

// Name is the channel's name.
const Name = "mqtt"

// AlertChat stands for the alert topic. No topic can have this name.
const AlertChat = "#alert"

const (
	version311  = 4 // as the protocol numbers MQTT 3.1.1
	atLeastOnce = 1
	// brokerTimeout is how long the broker has to answer.
	brokerTimeout = 30 * time.Second
	// disconnectMillis is how long the last acknowledgements have to leave.
	disconnectMillis = 1000
	// maxName bounds the part of a topic below the command topic.
	maxName = 128
)

// A Channel is Claw's client of one broker.
type Channel struct {
	cfg     config.MQTT
	tls     *tls.Config
	session atomic.Pointer[session] // nil while there is no connection
}

// A session is one connection. Its context ends with it.
type session struct {
	client paho.Client
	ctx    context.Context
}

// New connects to nothing yet. identity is the same on each start, and differs
// between installations, which would else throw each other off the broker.
func New(cfg config.MQTT, identity string) (*Channel, error) {
	cfg.ClientID = cmp.Or(cfg.ClientID, "claw"+access.Hash(identity)[:16]) // what every broker must accept
	secure, err := tlsConfig(cfg)
	return &Channel{cfg: cfg, tls: secure}, err
}

func tlsConfig(cfg config.MQTT) (*tls.Config, error) {
	secure := new(tls.Config)
	if cfg.TLSCA != "" {
		authority, err := os.ReadFile(cfg.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("cannot use tls_ca: %w", err)
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(authority) {
			return nil, errors.New("tls_ca holds no certificate in PEM form")
		}
	}
	if cfg.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(cfg.TLSCert, cfg.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("cannot use tls_cert and tls_key: %w", err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}

// Name implements gateway.Channel.
func (c *Channel) Name() string { return Name }

// Run implements gateway.Channel. It serves one connection; the gateway makes the next.
func (c *Channel) Run(ctx context.Context, in gateway.Inbox) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	waiting := newBacklog()
	s := &session{ctx: ctx, client: paho.NewClient(c.options().
		// What the broker has kept for us comes before we subscribe.
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { waiting.add(m) }).
		SetConnectionLostHandler(func(_ paho.Client, err error) { end(fmt.Errorf("lost the broker: %w", err)) }))}
	defer s.client.Disconnect(disconnectMillis)
	if err := c.connect(s); err != nil {
		return err
	}
	c.session.Store(s)
	defer c.session.Store(nil)
	in.Ready()

	for {
		published, err := waiting.next(ctx)
		if err != nil {
			return err
		}
		if m, ok := c.read(published); ok {
			if err := in.Accept(ctx, m); err != nil {
				return err // the next connection gets it again
			}
			in.Flush(ctx, m.From.Chat) // an answer such as that to "status" is stored nowhere
		}
		if ctx.Err() == nil {
			published.Ack()
		}
	}
}

func (c *Channel) options() *paho.ClientOptions {
	return paho.NewClientOptions().
		AddBroker(c.cfg.Broker).SetProtocolVersion(version311).SetTLSConfig(c.tls).
		SetClientID(c.cfg.ClientID).SetUsername(c.cfg.Username).SetPassword(c.cfg.Password).
		SetCleanSession(false).SetAutoAckDisabled(true).SetAutoReconnect(false).
		SetConnectTimeout(brokerTimeout).SetWriteTimeout(brokerTimeout).SetKeepAlive(time.Minute)
}

func (c *Channel) connect(s *session) error {
	if err := s.wait(s.ctx, s.client.Connect()); err != nil {
		err = fmt.Errorf("cannot connect to %s: %w", c.cfg.Broker, err)
		if errors.Is(err, packets.ErrorRefusedNotAuthorised) || errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword) {
			return gateway.Alarming(fmt.Errorf("%w; check username and password in [channels.mqtt]", err))
		} else if errors.As(err, new(*tls.CertificateVerificationError)) {
			return gateway.Alarming(err)
		}
		return err
	}
	filter := c.cfg.TopicCommand + "/#" // which takes in the command topic itself
	subscription := s.client.Subscribe(filter, atLeastOnce, nil)
	if err := s.wait(s.ctx, subscription); err != nil {
		return fmt.Errorf("cannot subscribe to %s: %w", filter, err)
	}
	if subscription.(*paho.SubscribeToken).Result()[filter] > atLeastOnce {
		return gateway.Alarming(fmt.Errorf("the broker does not let Claw subscribe to %s", filter))
	}
	return nil
}

// wait is needed because a token of a persistent session never completes once its connection is lost.
func (s *session) wait(ctx context.Context, token paho.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(brokerTimeout):
		return errors.New("the broker does not answer")
	}
}

// suffix is what follows the command topic in a topic: "" or "/kitchen".
func (c *Channel) suffix(topic string) (name string, ok bool) {
	name, ok = strings.CutPrefix(topic, c.cfg.TopicCommand)
	atOrBelow := ok && (name == "" || name[0] == '/')
	return name, atOrBelow && len(name) <= len("/")+maxName
}

// read reports false for what is no command.
func (c *Channel) read(published paho.Message) (m chat.Message, ok bool) {
	topic := published.Topic()
	if published.Retained() || len(published.Payload()) == 0 { // a retained one would run at every connection
		return m, false
	}
	// The session may remember an earlier topic_command, and not every broker checks that a topic is text.
	if _, ok := c.suffix(topic); !ok || topic != text.Clean(topic) {
		slog.Info("ignored a message", "channel", Name, "reason", "its topic is no command topic, or is too long")
		return m, false
	}
	id, said := decode(published.Payload())
	m = chat.Message{From: chat.Address{Chat: topic}, Sender: chat.Sender{Source: topic, Name: topic, Unproven: true}, Text: said, AnswerAgain: true}
	if id != "" {
		m.ID = messageID(topic, id)
	}
	return m, true
}

// Send implements gateway.Channel.
func (c *Channel) Send(ctx context.Context, reply chat.Reply) error {
	topic := c.cfg.TopicAlert
	if name, ok := c.suffix(reply.To.Chat); ok {
		topic = c.cfg.TopicResponse + name
	} else if reply.To.Chat != AlertChat {
		return gateway.Permanent(errors.New("the device was paired under another topic_command"))
	}
	s := c.session.Load()
	if s == nil {
		return gateway.ErrAway
	}
	for _, payload := range encode(reply) {
		if err := s.wait(ctx, s.client.Publish(topic, atLeastOnce, false, payload)); err != nil {
			return err
		}
	}
	return nil
}
