"""Every limit on input, in one place. Each is set well above what real networks need."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")

FILE_BYTES = 8 * 2**20
NESTING = 64
YAML_VALUES = 1_000_000  # counted with every alias expanded
BLOCK_DEPTH = 64
LAYERS = 100_000  # counted with every block and repeat expanded
EXPRESSION_CHARACTERS = 1_000
INTEGER = 2**63 - 1
RANK = 32
EXECUTOR_BYTES = 4 * 2**30
EXECUTOR_STEPS = 2 * 10**10  # for one layer
SPLIT_PIECES = 4_096
YOLO_REPEATS = 2_000  # added up over the rows
YOLO_INNER_BLOCKS = 100  # that one argument of a row counts or lists
PLANS_CONFIGURATIONS = 500
PLANS_STAGES = 16
PLANS_BLOCKS = 10_000  # convolutions and residual blocks, added up over the configurations
ONNX_BYTES = 2**31  # protobuf's own limit
ONNX_LIST = 10_000  # values in a tensor that is read as sizes or axes; inputs or outputs of one node
ONNX_ATTRIBUTE = 1_000_000  # integers in one
ONNX_FUNCTION_BYTES = 256 * 2**20  # of a model's own functions, with every call expanded
ONNX_INDICES = 2**22  # values in a constant whose indices are held to their axis
ONNX_SECONDS = 15  # deciding one model's sizes
KERAS_COMPRESSION = 100  # Keras stores weights as they are, and real ones hardly compress
HDF5_SECONDS = 10  # reading the config of an .h5 file, which takes milliseconds unless it is corrupt
SOLUTIONS = 100_000
LAYER_SOLUTIONS = 1_000  # listed for a question about one layer
FIT_STEPS = 100_000  # combinations of tied sizes that `fit` tries
PICTURE_BOXES = 10_000
PICTURE_CELLS = 128  # drawn on one axis of a layer's grid, after its middle is left out
CACHE_BYTES = 64 * 2**20
PYTHON_CHARACTERS = 2 * 2**20
MODEL_SECONDS = 60  # importing, building and checking one model in Python
SKIPPED_STEPS = 500_000  # expressions and their values, followed from one statement that is not run; then it is doubted
WEIGHT_VALUES = 10**8  # that building it may make; the tensors past them have no data
DATA_FILE_SECONDS = 300  # the same for all the scales or configurations of a file that names code
TRACE_SECONDS = 20  # reading one PyTorch model
DECISION_SECONDS = 5  # deciding its sizes
TRACE_PATHS = 512  # through one call of a module
TRACE_DECISIONS = 100  # on one such path
STATE_OBJECTS = 1_000_000  # that its code can reach, and that are put back between its branches
STATE_ARRAY_BYTES = 64 * 2**20  # of one NumPy array among them
WITNESS_STEPS = 3 * 10**10  # multiply-adds in the real runs that confirm a verdict; past it they run without data

ERRORS = 100  # reported for one network

# The searches for fixes. A finding says so if they run out.
FIX_LAYERS = 40_000  # built in changed copies, for one network or all the scales of a YOLO file
FIX_LEAST_LAYERS = 200  # that a copy of a spec or a model counts as
FIX_FREE_SIZE_FACTOR = 10  # how many times each of its layers counts, where more than the batch is free
FIX_CANDIDATES = 10  # of one kind, for one finding
FIX_NUMBERS = 100  # the most unusual ones upstream of a failure, of which one is taken to be mistyped
FIX_RETYPINGS = 80  # other values for the numbers in a spec's expressions and arguments, for one finding
FIX_SCREENED_PER_LAYER = 4  # shapes worked out on a recorded graph that count as one layer
FIX_TRACES = 12  # runs of a model's own code that confirm fixes, for one finding
FIX_FORK_MODELS = 24  # that a YOLO fork's own code builds for one file
FIX_ROUNDS = 100  # fixes that `--fix` makes for one file
FIX_RENUMBERING = 20_000  # rows of a YOLO file times its distinct indices, up to which all of those are shifted at once
FIX_ROW_VALUES = 2  # the likeliest others for one number in a YOLO row
FIX_ROWS = 64  # the nearest rows of a YOLO file that a wrong index is taken to have meant

# Past these a question about free sizes ends as undecided.
FORMULA_DEPTH = 40
FORMULA_TERMS = 2_000
PERIOD = 2**24
DECISION_STEPS = 30_000
ENUMERATION = 1_000_000
TIED_CLAIM_VALUES = 256
ONNX_RANK_CHOICES = 4  # places where a free size decides a rank; each takes two more readings of the model
ONNX_VALUE_STEPS = 2_000  # to show that some values suit the sizes that depend on them
LINT_QUESTIONS = 300

# Past these a lint rule or `causal` ends as undecided, and a receptive field is `?`.
LAYERS_BEFORE_WINDOW = 200_000  # followed to learn which axes are spatial; the inputs have equal shares
AXIS_POSITIONS = 2**22  # of one tensor, that are followed one by one
FLOW_POSITIONS = 2**27  # the same, added up over the layers
RESIZED_POSITIONS = 2**16  # outputs of one resize whose sources are looked up
UNREAD_SIZES = 32  # at which `unread-input` looks for pixels that reach no output
GRIDDING_WIDTH = 2**20  # of a receptive field in which `gridding` looks for holes
FIELD_LOOKUPS = 200_000  # for the pattern of receptive fields after upsampling, and 20 more for each layer
CAUSAL_PROOF_STEPS = 200_000  # layers times output positions, where the length is fixed
CAUSAL_SEARCH_STEPS = 4_000  # the same for each length that is tried, where it is free

# `solve`, which says so when it meets one.
SOLVE_STEPS = 500_000
SOLVE_ONE_BY_ONE = 2_000  # choices that change the graph, or solutions that are each checked or priced
SOLVE_PADDINGS = 100  # tried for a kernel, where no rule says which have one
SOLVE_CONFIRMATION = 10**9  # multiply-adds of the run that confirms an answer about one layer


class Budget:
    """What the searches for one network's fixes may cost, in layers that are built to check them."""

    def __init__(self) -> None:
        self._left = FIX_LAYERS
        self.cut_short = False
        """Whether the search under way has been refused a copy."""
        self.narrowed = False
        """Whether it has left out its less likely candidates."""

    def spend(self, layers: int) -> bool:
        """Pay for a changed copy of a network. False if too little is left."""
        if layers > self._left:
            self.cut_short = True
            return False
        self._left -= layers
        return True

    def shortlist(self, candidates: Iterable[_T], most: int) -> Iterator[_T]:
        """The first so many. A search that asks for more has been narrowed."""
        for count, candidate in enumerate(candidates):
            if count == most:
                self.narrowed = True
                return
            yield candidate

    def take_notes(self, *, found_a_fix: bool) -> tuple[str, ...]:
        """End one finding's search, with a note if a limit may have kept a fix from being found."""
        stopped = self.cut_short or (self.narrowed and not found_a_fix)
        self.cut_short = self.narrowed = False
        return ("the search for fixes stopped at its limit, so there may be others",) if stopped else ()
