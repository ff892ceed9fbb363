"""The indefinite orthogonal group O(p,q): canonical forms and alignment.

``signs`` is the diagonal of I_pq, one ±1 for each column of the positions, in any order.
"""
