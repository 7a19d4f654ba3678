"""Each UE's slice, from the F1AP messages (3GPP TS 38.473) that a gNB saves."""
