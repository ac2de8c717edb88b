namespace TfMirror.Engines.TfNet;

internal static class Symbols
{
    /// <summary>
    /// The native functions that TensorFlow.NET calls for this engine, as <c>LD_DEBUG=bindings</c>
    /// lists them. It imports many more, which a library need not have.
    /// </summary>
    public static readonly string[] Called =
    [
        "TF_AddControlInput", "TF_AddInput", "TF_AddInputList", "TF_AllocateTensor", "TF_DeleteBuffer",
        "TF_DeleteDeviceList", "TF_DeleteGraph", "TF_DeleteSession", "TF_DeleteSessionOptions", "TF_DeleteStatus",
        "TF_DeleteTensor", "TF_DeviceListCount", "TF_DeviceListType", "TF_Dim", "TF_FinishOperation",
        "TF_GetAllOpList", "TF_GetBuffer", "TF_GetCode", "TF_GraphGetTensorNumDims", "TF_GraphGetTensorShape",
        "TF_GraphOperationByName", "TF_GraphSetTensorShape", "TF_Message", "TF_NewBuffer", "TF_NewGraph",
        "TF_NewOperation", "TF_NewSession", "TF_NewSessionOptions", "TF_NewStatus", "TF_NumDims",
        "TF_OperationDevice", "TF_OperationGetAttrValueProto", "TF_OperationInput", "TF_OperationName",
        "TF_OperationNumInputs", "TF_OperationNumOutputs", "TF_OperationOpType", "TF_OperationOutputConsumers",
        "TF_OperationOutputNumConsumers", "TF_OperationOutputType", "TF_SessionRun", "TF_SetAttrValueProto",
        "TF_SetConfig", "TF_SetTarget", "TF_TensorByteSize", "TF_TensorData", "TF_TensorType", "TF_Version",
        "TFE_ContextListDevices", "TFE_ContextOptionsSetConfig", "TFE_ContextOptionsSetDevicePlacementPolicy",
        "TFE_DeleteContext", "TFE_DeleteContextOptions", "TFE_DeleteTensorHandle", "TFE_NewContext",
        "TFE_NewContextOptions", "TFE_NewTensorHandle",
    ];
}
