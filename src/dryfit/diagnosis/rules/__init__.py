"""One module for each cause. `catalogue.py` reads these from it:

- the docstring, `EXAMPLE` and `FIX`, which are the cause's documentation;
- `explain(case)`, which judges a failure, and `suspect(case)`, an operation that raised nothing;
- `NEEDS_ALL_SAMPLES`, if the rest of the data must be read before the finding is complete.
"""
