tenon_layer(runtime USES backends)
