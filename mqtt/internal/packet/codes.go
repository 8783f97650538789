package packet

// Code is an MQTT 5 reason code. The encoders translate it for older clients.
type Code byte

// The codes that this server sends or acts on. A SUBACK also grants a QoS as its code.
const (
	Success                 Code = 0x00
	NoSubscriptionExisted   Code = 0x11
	UnspecifiedError        Code = 0x80
	Malformed               Code = 0x81
	ProtocolError           Code = 0x82
	ImplementationSpecific  Code = 0x83
	UnsupportedVersion      Code = 0x84
	ClientIDNotValid        Code = 0x85
	BadUserNameOrPassword   Code = 0x86
	NotAuthorized           Code = 0x87
	ServerUnavailable       Code = 0x88
	ServerBusy              Code = 0x89
	ServerShuttingDown      Code = 0x8B
	BadAuthenticationMethod Code = 0x8C
	KeepAliveTimeout        Code = 0x8D
	SessionTakenOver        Code = 0x8E
	TopicFilterInvalid      Code = 0x8F
	TopicNameInvalid        Code = 0x90
	PacketIDNotFound        Code = 0x92
	ReceiveMaximumExceeded  Code = 0x93
	TopicAliasInvalid       Code = 0x94
	PacketTooLarge          Code = 0x95
	QuotaExceeded           Code = 0x97
	AdministrativeAction    Code = 0x98
	PayloadFormatInvalid    Code = 0x99
	MaximumConnectTime      Code = 0xA0
)

// The return codes of MQTT 3.
const (
	v3SubscriptionFailure   = 0x80
	v3UnacceptableVersion   = 1
	v3IdentifierRejected    = 2
	v3ServerUnavailable     = 3
	v3BadUserNameOrPassword = 4
	v3NotAuthorized         = 5
)

// Failed reports whether the code is a refusal.
func (c Code) Failed() bool { return c >= UnspecifiedError }

// v3ReturnCode translates a CONNACK's code. A breach of the protocol has none:
// the older versions just close.
func (c Code) v3ReturnCode() (code byte, ok bool) {
	switch c {
	case Success:
		return 0, true
	case Malformed, ProtocolError, PacketTooLarge:
		return 0, false
	case UnsupportedVersion:
		return v3UnacceptableVersion, true
	case ClientIDNotValid:
		return v3IdentifierRejected, true
	case BadUserNameOrPassword:
		return v3BadUserNameOrPassword, true
	case NotAuthorized, TopicNameInvalid:
		return v3NotAuthorized, true
	}
	return v3ServerUnavailable, true
}
