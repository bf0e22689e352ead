# A haplotype's place is `row * BANK_COUNT + bank`: bank 0 is the workspace, bank 1 + s is source s's reservoir.
cdef enum:
    WORKSPACE = 0
    BANK_COUNT = 32
