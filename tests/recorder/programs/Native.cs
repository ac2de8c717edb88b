// What the TensorFlow.NET programs share. The test leaves their data in the working folder.
// These are global to prove that the recorder compiles beside TensorFlow.NET's names.
global using Tensorflow;
global using Tensorflow.NumPy;
global using TfMirror.Recording;
global using static Tensorflow.Binding;

using System;
using System.Runtime.InteropServices;

internal static class Native
{
    public static void Use(string library) => NativeLibrary.SetDllImportResolver(
        typeof(Tensor).Assembly, (name, _, _) => name == "tensorflow" ? NativeLibrary.Load(library) : IntPtr.Zero);

    public static NDArray Data(string name)
    {
        ShapedArray array = Recorder.LoadWeights("data.safetensors")[name];
        return new NDArray(array.ToFloats(), new Shape(array.Shape));
    }
}
