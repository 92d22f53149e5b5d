/* One pass over float32 or float16 values, for their extremes, their sums and a histogram's cell counts.
 *
 * C99, laid out so that compilers vectorise it. `statistics.py` does the same in NumPy without it.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default"))) /* The loader picks the copy that can run. */
#define FETCH(address) __builtin_prefetch(address)
#else
#define ALSO_FOR_AVX2
#define FETCH(address)
#endif

enum {
    CELLS = 1 << 16, /* One for each pattern of a float's top 16 bits. */
    COUNTERS = 4, /* Of each cell. Neighbours use different ones, so that a run of zeros does not wait on one. */
    EXPONENT = 0x7F800000, /* All of these bits are set in NaN and in infinity. */
    LANES = 8, /* So many cells fit in registers. */
    BLOCK = 2048, /* Cells are found a block ahead. Finding and counting 16 at a time is ten times slower on some AMDs. */
};

typedef union {
    float value;
    uint32_t bits;
} Float;

/* The sums are of distances from `origin`, one of the values, so that an offset does not drown the spread.
 * They are doubles, in which the square of no float overflows or vanishes. */
typedef struct {
    double low, high, count, origin, sum, squares;
} Totals;

static inline float widen(uint16_t half) {
    int32_t magnitude = half & 0x7FFF, subnormal = -(magnitude < 0x400), non_finite = -(magnitude >= 0x7C00);
    Float small = {(float)magnitude * 0x1p-24f}, wide;
    wide.bits = (small.bits & subnormal) | (((magnitude << 13) + ((127 - 15) << 23)) & ~subnormal);
    wide.bits |= (non_finite & EXPONENT) | (uint32_t)(half & 0x8000) << 16;
    return wide.value;
}

typedef struct {
    float low[LANES], high[LANES];
    double sum[LANES], squares[LANES];
} Lanes;

static inline void add_row(const float *values, int size, double origin, Lanes *lanes) {
#pragma GCC unroll 1 /* Unrolled, it would not be vectorised. */
    for (int i = 0; i < size; i++) {
        double distance = values[i] - origin;
        lanes->low[i] = lanes->low[i] < values[i] ? lanes->low[i] : values[i];
        lanes->high[i] = lanes->high[i] > values[i] ? lanes->high[i] : values[i];
        lanes->sum[i] += distance;
        lanes->squares[i] += distance * distance;
    }
}

/* All are read before any is counted. Where speculative store bypass is off, as in many containers, a read waits for
 * the address of every earlier write, which makes reading and counting by turns four times slower. */
static inline void count_cells(const uint32_t *cells, uint32_t *counts) {
    uint32_t held[LANES];
    for (int i = 0; i < LANES; i++)
        held[i] = cells[i];
    for (int i = 0; i < LANES; i++)
        counts[held[i]]++;
}

/* Sums and counts by turns, which the processor overlaps. Only counts, and returns 0, if a value is not finite. */
ALSO_FOR_AVX2 static int add_block(const float *values, size_t size, Totals *totals, const uint32_t *cells,
                                   uint32_t *counts) {
    Totals next = *totals;
    Lanes lanes;
    if (size && !next.count)
        next.low = next.high = next.origin = values[0];
    for (int i = 0; i < LANES; i++) {
        lanes.low[i] = lanes.high[i] = (float)next.origin;
        lanes.sum[i] = lanes.squares[i] = 0;
    }
    size_t start = 0;
    for (; start + LANES <= size; start += LANES) {
        FETCH(values + start + BLOCK);
        add_row(values + start, LANES, next.origin, &lanes);
        if (counts)
            count_cells(cells + start, counts);
    }
    add_row(values + start, (int)(size - start), next.origin, &lanes);
    for (size_t i = start; counts && i < size; i++)
        counts[cells[i]]++;
    for (int i = 0; i < LANES; i++) {
        next.low = next.low < lanes.low[i] ? next.low : lanes.low[i];
        next.high = next.high > lanes.high[i] ? next.high : lanes.high[i];
        next.sum += lanes.sum[i];
        next.squares += lanes.squares[i];
    }
    next.count += size;
    if (isfinite(next.squares))
        *totals = next;
    return isfinite(next.squares);
}

ALSO_FOR_AVX2 static Totals add_all(const void *values, size_t total, int half, float centre, uint32_t *counts) {
    Totals totals = {0};
    float copy[BLOCK];
    uint32_t cells[BLOCK];
    for (size_t start = 0; start < total; start += BLOCK) {
        int size = total - start < BLOCK ? (int)(total - start) : BLOCK, finite = 0;
        const float *block = half ? copy : (const float *)values + start;
        if (half)
            for (int i = 0; i < size; i++)
                copy[i] = widen(((const uint16_t *)values)[start + i]);
        if (counts)
            for (int i = 0; i < size; i++)
                cells[i] = ((Float){block[i] - centre}.bits >> 16) * COUNTERS + (uint32_t)i % COUNTERS;
        if (add_block(block, size, &totals, cells, counts))
            continue;
        for (int i = 0; i < size; i++) { /* Again, with only the finite values. */
            Float next = {block[i]};
            int is_finite = (next.bits & EXPONENT) != EXPONENT;
            copy[finite] = next.value;
            finite += is_finite;
            if (counts && !is_finite)
                counts[cells[i]]--;
        }
        add_block(copy, finite, &totals, cells, NULL);
    }
    return totals;
}

static PyObject *tally(PyObject *module, PyObject *arguments) {
    Py_buffer values, counts = {0};
    int half;
    float centre = 0;
    PyObject *result = NULL;
    if (!PyArg_ParseTuple(arguments, "y*p|fw*", &values, &half, &centre, &counts))
        return NULL;
    if (!counts.buf || (size_t)counts.len == CELLS * COUNTERS * sizeof(uint32_t)) {
        /* Getting the GIL back from a busy thread takes 5 ms, so we keep it for short work. */
        PyThreadState *thread = values.len > 1 << 22 ? PyEval_SaveThread() : NULL;
        Totals t = add_all(values.buf, (size_t)values.len / (half ? 2 : 4), half, centre, counts.buf);
        if (thread)
            PyEval_RestoreThread(thread);
        result = Py_BuildValue("ddnddd", t.low, t.high, (Py_ssize_t)t.count, t.origin, t.sum, t.squares);
    } else {
        PyErr_Format(PyExc_ValueError, "got %zd bytes; expected (%d, %d) uint32 counts", counts.len, CELLS, COUNTERS);
    }
    PyBuffer_Release(&values);
    PyBuffer_Release(&counts);
    return result;
}

/* Raise the number when the arguments change, so that an older build is not taken for this one. */
static PyMethodDef methods[] = {
    {"tally_2", tally, METH_VARARGS,
     "tally_2(values, is_float16[, centre, counts]) -> (min, max, count, origin, sum, squares) of the finite values\n\n"
     "`values` are contiguous. They are added to (65536, 4) uint32 counts, by the top 16 bits of `value - centre`."},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_tally", .m_methods = methods};

PyMODINIT_FUNC PyInit__tally(void) { return PyModuleDef_Init(&definition); }
