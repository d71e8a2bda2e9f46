package main

import "encoding/binary"

// Messages are read and written as bytes, so that no time goes to reflection and a service is
// encoded once for all peers.

// Fields of ReplicationMessage.
const (
	openField      = 1
	requestField   = 2
	responseField  = 3
	heartbeatField = 5
)

const (
	typePrefix = "type.googleapis.com/hashicorp.consul.internal."
	serviceURL = typePrefix + "peerstream.ExportedService"
	listURL    = typePrefix + "peerstream.ExportedServiceList"
	bundleURL  = typePrefix + "peering.PeeringTrustBundle"
)

type message []byte

func (m message) bytes(field uint64, value []byte) message {
	m = binary.AppendUvarint(m, field<<3|2)
	return append(binary.AppendUvarint(m, uint64(len(value))), value...)
}

func (m message) text(field uint64, value string) message {
	return m.bytes(field, []byte(value))
}

func (m message) number(field, value uint64) message {
	return binary.AppendUvarint(binary.AppendUvarint(m, field<<3), value)
}

// find returns the first value of a string or message field, or nil.
func (m message) find(field uint64) message {
	for len(m) > 0 {
		tag, n := binary.Uvarint(m)
		if n <= 0 {
			return nil
		}
		value, k := binary.Uvarint(m[n:])
		if k <= 0 {
			return nil
		}
		m = m[n+k:]
		if tag&7 != 2 {
			continue
		}
		if value > uint64(len(m)) {
			return nil
		}
		if tag>>3 == field {
			return m[:value]
		}
		m = m[value:]
	}
	return nil
}

// resource is a Response without its nonce.
func resource(url, id string, value message) message {
	const upsert = 1
	packed := message{}.text(1, url).bytes(2, value)
	return message{}.text(2, url).text(3, id).bytes(4, packed).number(5, upsert)
}

func response(nonce uint32, resource message) message {
	const digits, prefixes = 8, 2
	size := prefixes + digits + len(resource)
	m := append(make(message, 0, size+binary.MaxVarintLen32+1), responseField<<3|2)
	m = append(binary.AppendUvarint(m, uint64(size)), 1<<3|2, digits)
	for shift := 4 * (digits - 1); shift >= 0; shift -= 4 {
		m = append(m, "0123456789abcdef"[nonce>>shift&15])
	}
	return append(m, resource...)
}

// rawCodec hands grpc-go the bytes as they are.
type rawCodec struct{}

func (rawCodec) Marshal(v interface{}) ([]byte, error) { return v.(message), nil }
func (rawCodec) String() string                        { return "proto" }

func (rawCodec) Unmarshal(data []byte, v interface{}) error {
	*v.(*message) = data
	return nil
}
