"""The file that examples/fetch_flights.py writes, and the cells that it stands for."""

import hashlib

CREATE = "CREATE TABLE {} (plan MAX_VERSIONS 1, actual MAX_VERSIONS 1, ACCESS GROUP outcome (actual){});"
CELLS = 4_331_493
TYPED_KEY = {"partition_key": ["origin", "month"], "clustering_key": ["time_hour", "carrier", "flight"]}
TYPED_ORDER = ["origin", "time_hour", "carrier", "flight"]


def expected_digest(path):
    """Return the number of cells in the file, and a digest of them as `SELECT *` prints them."""
    header, *lines = path.read_bytes().splitlines()
    # Families come group by group, with the implicit group last: `actual`, then `plan`, as the alphabet has them.
    columns = sorted(enumerate(header.split(b"\t")[1:], 1), key=lambda column: column[1])
    hashed, count = hashlib.sha256(), 0
    for fields in sorted(line.split(b"\t") for line in lines):
        cells = [b"%s\t%s\t%s\n" % (fields[0], name, fields[at]) for at, name in columns if fields[at]]
        hashed.update(b"".join(cells))
        count += len(cells)
    return count, hashed.hexdigest()


def stored_digest(cluster, table):
    return digest(cluster.hsh(f"SELECT * FROM {table};").stdout)


def digest(output):
    return output.count(b"\n"), hashlib.sha256(output).hexdigest()


def typed_flights(path):
    """Return the file as an Arrow table, with its row key taken apart again."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from tests.support.analytics import read_flights

    flights = read_flights(path)
    words = pc.split_pattern(flights["#flight"], " ")
    types = {
        "carrier": pa.string(),
        "time_hour": pa.timestamp("ms", "UTC"),
        "flight": pa.int32(),
        "origin": pa.string(),
    }
    keys = {name: pc.list_element(words, place).cast(type) for place, (name, type) in enumerate(types.items())}
    return pa.table(keys | {name.partition(":")[2]: flights[name] for name in flights.column_names[1:]})
