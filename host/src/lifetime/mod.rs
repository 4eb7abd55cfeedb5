//! Average lifetimes by Laguerre deconvolution.
