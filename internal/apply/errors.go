package apply

import "errors"

// Gap says why the delivered batches do not lead on from the summary's position. Reading the outbox may.
type Gap string

// The kinds of Gap.
const (
	GapMissedBatch       Gap = "a batch did not arrive"
	GapDamaged           Gap = "a batch arrived damaged"
	GapUnknownBatch      Gap = "a batch is from before a restore"
	GapNoPosition        Gap = "the summary has no valid position"
	GapCaptureChanged    Gap = "capture was changed, or needs repair"
	GapPartitionsChanged Gap = "a partition was truncated or detached"
	GapTargetMoved       Gap = "the target is not where the source database believes it is"
)

func (g Gap) Error() string { return string(g) }

var (
	// ErrRowsMissing says that the summary table was edited behind its guard.
	ErrRowsMissing = errors.New("its table lacks rows that it should have")
	// ErrDeposed says that another process has taken the summary over.
	ErrDeposed = errors.New("another process consumes for the summary now")

	// errAgain ends an attempt that has learnt something which it needed from the start.
	errAgain = errors.New("the summary kept changing while a batch was begun")
)

// NeedsRebuild says why deltas cannot bring a summary forward.
type NeedsRebuild struct{ Reason string }

func (e *NeedsRebuild) Error() string { return e.Reason }
