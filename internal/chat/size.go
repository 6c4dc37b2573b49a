package chat

import "fmt"

// ErrTooLarge refuses a message past MaxText.
var ErrTooLarge = Refused.Because(fmt.Sprintf("This message is larger than %d KiB, so it was not taken. Send it as a file.", MaxText>>10))
