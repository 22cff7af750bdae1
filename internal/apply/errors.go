package apply

import "errors"

// Gap says why the delivered batches cannot be applied from the summary's position. Reading the outbox may fill it.
type Gap string

// The kinds of Gap.
const (
	GapMissedBatch       Gap = "a batch did not arrive"
	GapDamaged           Gap = "a batch arrived damaged"
	GapUnknownBatch      Gap = "a batch is from before a restore"
	GapNoPosition        Gap = "the summary has no valid position"
	GapCaptureChanged    Gap = "capture was changed, or needs repair"
	GapPartitionsChanged Gap = "a partition was truncated or detached"
	GapHeldKeys          Gap = "keys have to be held, or tried again"
	GapTargetMoved       Gap = "the target's position differs from the source database's record of it"
)

func (g Gap) Error() string { return string(g) }

var (
	// ErrRowsMissing says that the summary table was edited directly, bypassing the trigger that protects it.
	ErrRowsMissing = errors.New("its table lacks rows that it should have")
	// ErrDeposed says that another process has taken the summary over.
	ErrDeposed = errors.New("another process consumes for the summary now")

	// errAgain restarts an attempt whose transaction was opened with outdated assumptions.
	errAgain = errors.New("the summary kept changing while a batch was starting")
)

// NeedsRebuild says why deltas cannot bring a summary forward.
type NeedsRebuild struct{ Reason string }

func (e *NeedsRebuild) Error() string { return e.Reason }
