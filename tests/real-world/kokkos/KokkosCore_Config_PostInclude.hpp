// Kokkos includes this, and these backends need nothing in it.
