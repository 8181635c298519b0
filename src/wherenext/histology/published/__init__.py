"""SaNet and DeNet (Xu et al., "Look, Investigate, and Classify" and "Attention by Selection")."""
