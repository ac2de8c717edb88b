"""The operations that models are made of, said once for every framework.

Each kind of layer has one file, with its parameters, formula, rounding, faults and test samples.
`primitives` is the table of the operators that frameworks share.
"""
