import pytest
from hypothesis import given, strategies as st
from numba.core.sigutils import normalize_signature

from upmass.core.errors import InputError
from upmass.kernels import signatures
from upmass.kernels.signatures import Argument
from upmass_onboard.arrays import CODES

arguments = st.builds(
    lambda dtype, ndim, contiguous: Argument(dtype, ndim, contiguous and ndim > 0),
    st.sampled_from([dtype for dtype in signatures.ITEM_BYTES if dtype != signatures.RANDOM_STATE]),
    st.integers(0, 5),
    st.booleans(),
)
arguments = st.recursive(
    arguments,
    lambda members: st.lists(members, min_size=1, max_size=3).map(signatures.tuple_of),
    max_leaves=4,
)


@given(st.lists(arguments, max_size=6))
def test_round_trips_and_agrees_with_numba(listed):
    text = ", ".join(map(str, listed))
    assert signatures.read(text) == tuple(listed)
    assert signatures.parse(text) == normalize_signature(f"void({text.replace('bool', 'boolean')})")[0]


@given(arguments)
def test_the_header_keeps_every_members_type_and_place(argument):
    def leaves(each):
        return [(offset, *leaf[:2]) for offset, leaf in each.placed_leaves(0)]

    again = signatures.from_header(*argument.for_header())
    assert (leaves(again), again.size) == (leaves(argument), argument.size)


@pytest.mark.parametrize("text", ["UniTuple(i4, 2)", "(i4, i4),", "void(Tuple([int32, int32]))"])
def test_spellings_of_a_tuple(text):
    assert signatures.normalize(text) == "Tuple((int32, int32))"


@pytest.mark.parametrize("text", ["f4[:,::1],intp", " void(float32[:, ::1], int64)\n", "(f4[:, ::1], i8,)"])
def test_spellings(text):
    assert signatures.normalize(text) == "float32[:, ::1], int64"


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("f4 *,int32", "float32*, int32"),
        ("void(uint8*)", "uint8*"),
        ("float32**", "uint64*"),
        (" a::blur<unsigned  int, 3> (uint32*)", "a::blur<unsigned int, 3>(uint32*)"),
        ("tick<2>()", "tick<2>()"),
    ],
)
def test_spellings_for_cuda_c(text, normal):
    assert signatures.normalize(text) == signatures.normalize(normal) == normal


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("float16[:]", "float16 is not supported"),
        ("float16", "not supported in numba"),
        ("UniTuple(int32), int32", "not a tuple of types"),
        ("UniTuple(int32, 0), int32", "not a tuple of types"),
        ("UniTuple(UniTuple(int8, 999), 99999999999)", "more than 1,024 members"),
        ("float32[::1, :]", "Fortran"),
        ("int8[:, :, :, :, :, :]", "more than 5"),
        ("float32[3]", "not an array type"),
        ("const float32*", "no const"),
        ("xoroshiro128p_type", "must be an array"),
        ("float32[]", "not a signature"),
        ("float32(float32)", "cannot return"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(InputError, match=words):
        signatures.parse(text)


def test_text_is_never_evaluated(tmp_path):
    with pytest.raises(InputError):
        signatures.parse(f"open({str(tmp_path / 'made')!r}, 'w'), int32")
    assert not list(tmp_path.iterdir())


def test_the_board_knows_the_same_types():
    assert set(CODES) == set(signatures.ITEM_BYTES)
