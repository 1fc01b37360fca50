"""The table depends on the names alone, however they were cut into blocks."""

from hypothesis import given
from hypothesis import strategies as st

from parallel_fs_dataset.index.build.block import BlockMaker
from parallel_fs_dataset.index.build.writing import build_table
from parallel_fs_dataset.packed import Files, numbers_in, pack, pack_numbers

directories = st.lists(st.sampled_from([b"a", b"a-", b"b", b""]), max_size=2).map(tuple)
names = st.sampled_from([b"0", b"1", b"2", b"3", b"x" * 600, b"x" * 600 + b"y", b"\xff"])


@given(st.lists(st.tuples(directories, names), unique=True, min_size=1), st.randoms())
def test_any_cut_gives_index_order(files, rng):
    makers = [BlockMaker() for _ in range(rng.randint(1, 5))]
    shares = [{} for _ in makers]
    for directory, name in sorted(files):
        rng.choice(shares).setdefault(directory, []).append(name)
    for maker, share in zip(makers, shares):
        for directory, listed in share.items():
            path = b"".join(component + b"/" for component in directory)
            maker.add(path, Files(pack(listed), pack_numbers(map(len, listed))))

    table = build_table([block for maker in makers for block in maker.finish()])

    expected = [b"/".join([*directory, name]) for directory, name in sorted(files)]
    assert [table.path(row) for row in range(len(table))] == expected
    assert list(numbers_in(table.column("sizes"))) == [len(name) for _, name in sorted(files)]
    assert len(table.directories) == len({directory for directory, _ in files})
