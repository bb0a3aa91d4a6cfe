"""Stated limits, each well above real use. Input past one is refused quickly."""

COLUMNS = 1_000
NAME_LENGTH = 1_000
CELL_LENGTH = 10_000
LINE_BYTES = 2_000_000
DISTINCT_VALUES = 2_000_000
WORKBOOK_BYTES = 50_000_000
WORKBOOK_UNPACKED_BYTES = 500_000_000
WORKBOOK_CELLS = 5_000_000
# A Stata, SPSS or SAS file is read into memory.
PACKAGE_CELLS = 50_000_000
VALUE_LABELS = 1_000
BINS = 1_000
GRID_POINTS = 20_000
# Only `counts` can interpolate between grid points; the other kinds simulate each one.
SIMULATED_POINTS = 200
TRIALS = 10_000
CLUSTERS = 2_000
SYNTHETIC_ROWS = 1_000_000_000
EPSILON_RANGE = (1e-6, 1e4)
STATISTICS = 200
STATISTIC_COLUMNS = 8
STATISTIC_CELLS = 1_000_000
# A quantile draws noise for each bin of a histogram in each cell.
STATISTIC_PARTS = 5_000_000
# The spellings in one column that the engine must be told how to read, to bound each person's rows.
SPELLINGS = 200_000
