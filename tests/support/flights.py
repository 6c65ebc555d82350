"""The file that examples/fetch_flights.py writes, and the cells that it stands for."""

import hashlib

CREATE = "CREATE TABLE {} (plan MAX_VERSIONS 1, actual MAX_VERSIONS 1, ACCESS GROUP outcome (actual){});"
CELLS = 4_331_493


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
