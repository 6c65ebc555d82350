"""`model/text_analysis.py` for kernels. ASCII text needs no Python."""

from libc.stdint cimport uint8_t

from hypercell.model.kernels.buffer cimport assign, bytes_of, slice_of

from hypercell.model.text_analysis import Analysis, analyse

cdef int LOWER_CASE = Analysis.LOWER_CASE


cdef int analyse_into(Buffer* out, Slice text, int analysis) except -1 nogil:
    """The result takes the place of what was in `out`, where `text` must not lie."""
    cdef uint8_t byte
    cdef size_t at
    assign(out, text)
    for at in range(text.size):
        byte = text.data[at]
        if byte >= 0x80:
            return analyse_unicode(out, text, analysis)
        if analysis & LOWER_CASE and c"A" <= byte <= c"Z":
            out.data[at] = byte + (c"a" - c"A")
    return 0


cdef int analyse_unicode(Buffer* out, Slice text, int analysis) except -1 with gil:
    cdef bytes analysed = analyse(bytes_of(text), analysis)
    return assign(out, slice_of(analysed))
