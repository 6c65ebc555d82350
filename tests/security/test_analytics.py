"""The commands for pipes and the Spark source act with the certificate that they are given."""

import pyarrow as pa
import pytest
from pyspark.sql import types

from hypercell import HypercellError
from hypercell.spark.source import HypercellSource
from tests.support.cluster import hypercell


def test_export_and_import(secure, tmp_path):
    place = "--hyperspace", secure.hyperspace, "--namespace", "/a", "--cert", secure.certs["reader"].path
    assert "r\tc\tin /a\n" in hypercell("export", *place, "t").stdout
    (tmp_path / "lines").write_text("r\tc\tnot mine\n")
    assert "reader has no write right" in hypercell("import", *place, "t", tmp_path / "lines").stderr


@pytest.mark.long
def test_spark(secure):
    place = {"hyperspace": secure.hyperspace, "namespace": "/a", "cert": str(secure.certs["reader"].path)}
    source = HypercellSource({**place, "table": "t"})
    reader = source.reader(source.schema())
    batches = [batch for partition in reader.partitions() for batch in reader.read(partition)]
    assert b"in /a" in pa.Table.from_batches(batches)["value"].to_pylist()
    writer = source.writer(types.StructType().add("row", types.StringType()).add("c", types.StringType()), False)
    with pytest.raises(HypercellError, match="reader has no write right"):
        writer.write(iter([pa.record_batch({"row": ["r"], "c": ["not mine"]})]))
