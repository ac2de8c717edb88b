"""The sentences for the code around a network, by the kind of remark and its id."""
