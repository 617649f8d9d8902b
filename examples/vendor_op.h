// An invented fused op, declared as CANN's headers declare theirs.
REG_OP(GatedSilu)
    .INPUT(x, "T")
    .INPUT(gate, "T")
    .OUTPUT(y, "T")
    .DATATYPE(T, TensorType({DT_FLOAT, DT_FLOAT16}))
    .OP_END_FACTORY_REG(GatedSilu)
