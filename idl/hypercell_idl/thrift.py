"""The public IDL, as thriftpy2 loads it: `client.Cell`, `hql.HqlService` and so on."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import thriftpy2

FOLDER = Path(__file__).parent

hql: Any = thriftpy2.load(str(FOLDER / "Hql.thrift"), include_dirs=[str(FOLDER)])
client: Any = hql.Client
