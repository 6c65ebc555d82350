import sys

# pyarrow imports these if they are installed. They would take 50 MB and half a second, and a range server has no use
# for them. None in `sys.modules` makes an import fail.
sys.modules.update(dict.fromkeys(["numpy", "pandas"]))  # type: ignore[arg-type]

from hypercell.runtime.allocator import tune_allocator  # noqa: E402
from hypercell.service.embedding import EmbeddingOptions  # noqa: E402
from hypercell.service.process import run_service  # noqa: E402
from hypercell_rangeserver.service import serve  # noqa: E402

tune_allocator()
run_service("rangeserver", EmbeddingOptions, serve)
