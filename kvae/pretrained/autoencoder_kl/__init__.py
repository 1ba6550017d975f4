"""diffusers' `AutoencoderKL`, the autoencoder of latent diffusion (Rombach et al. 2022)."""
