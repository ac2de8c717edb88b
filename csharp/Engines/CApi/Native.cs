using System.Reflection;
using System.Runtime.InteropServices;
using System.Text;

namespace TfMirror.Engines.CApi;

/// <summary>One output of an operation: the C API's <c>TF_Output</c>.</summary>
[StructLayout(LayoutKind.Sequential)]
internal readonly record struct Output(nint Operation, int Index = 0);

/// <summary>The C API's <c>TF_DataType</c>.</summary>
internal enum DataType
{
    Float = 1,
    Int32 = 3,
}

/// <summary>A shape, as an attribute of an operation. -1 stands for any size.</summary>
internal sealed record Shape(params long[] Sizes);

/// <summary>The value of a constant, as an attribute of an operation.</summary>
internal sealed record Literal(DataType Type, long[] Shape, byte[] Bytes);

/// <summary>
/// A graph and its session, through TensorFlow's C API. This is the only class that touches raw
/// pointers, and it owns all the native memory.
/// </summary>
internal sealed unsafe class Native : IDisposable
{
    private const string Library = TensorFlowLibrary.ImportName;

    private readonly nint status = TF_NewStatus();
    private readonly nint graph = TF_NewGraph();
    private nint session;
    private int operations;
    private bool disposed;

    /// <summary>Every function that this class imports.</summary>
    public static IEnumerable<string> Symbols =>
        from method in typeof(Native).GetMethods(BindingFlags.NonPublic | BindingFlags.Static)
        where method.Attributes.HasFlag(MethodAttributes.PinvokeImpl)
        select method.Name;

    public static string Version => Marshal.PtrToStringUTF8(TF_Version())!;

    /// <summary>Adds an operation that waits for <paramref name="after"/>, and returns its first output.</summary>
    public Output Add(string type, Output[] inputs, Output[] after, params (string Name, object Value)[] attributes)
    {
        ObjectDisposedException.ThrowIf(disposed, this);
        var description = TF_NewOperation(graph, type, $"{type}_{operations++}");
        Array.ForEach(inputs, input => TF_AddInput(description, input));
        Array.ForEach(after, earlier => TF_AddControlInput(description, earlier.Operation));
        Array.ForEach(attributes, attribute => Set(description, attribute.Name, attribute.Value));
        var operation = TF_FinishOperation(description, status);
        Check();
        return new Output(operation);
    }

    public Output[] AddGradients(Output y, Output[] xs)
    {
        ObjectDisposedException.ThrowIf(disposed, this);
        var gradients = new Output[xs.Length];
        TF_AddGradients(graph, [y], 1, xs, xs.Length, null, status, gradients);
        Check();
        return gradients;
    }

    /// <param name="config">A serialized <c>ConfigProto</c>.</param>
    public void OpenSession(byte[] config)
    {
        ObjectDisposedException.ThrowIf(disposed, this);
        var options = TF_NewSessionOptions();
        try
        {
            TF_SetConfig(options, config, (nuint)config.Length, status);
            Check();
            session = TF_NewSession(graph, options, status);
            Check();
        }
        finally
        {
            TF_DeleteSessionOptions(options);
        }
    }

    public void Run(ReadOnlySpan<Feed> feeds, ReadOnlySpan<Fetch> fetches, Output? target)
    {
        ObjectDisposedException.ThrowIf(session == 0, this);
        var count = feeds.Length + fetches.Length;
        var ends = stackalloc Output[count];
        var tensors = stackalloc nint[count];
        new Span<nint>(tensors, count).Clear();
        try
        {
            for (var i = 0; i < feeds.Length; i++)
            {
                ends[i] = (Output)feeds[i].Placeholder.Handle;
                tensors[i] = NewTensor(DataType.Float, feeds[i].Shape, MemoryMarshal.AsBytes(feeds[i].Values.Span));
            }

            var operation = target?.Operation ?? 0;
            var outputs = ends + feeds.Length;
            var results = tensors + feeds.Length;
            for (var i = 0; i < fetches.Length; i++)
            {
                outputs[i] = (Output)fetches[i].Tensor.Handle;
            }

            TF_SessionRun(
                session, 0, ends, tensors, feeds.Length, outputs, results, fetches.Length,
                &operation, target is null ? 0 : 1, 0, status);
            Check();
            for (var i = 0; i < fetches.Length; i++)
            {
                Bytes(results[i]).CopyTo(MemoryMarshal.AsBytes(fetches[i].Into.Span));
            }
        }
        finally
        {
            for (var i = 0; i < count; i++)
            {
                TF_DeleteTensor(tensors[i]);
            }
        }
    }

    public void Dispose()
    {
        if (disposed)
        {
            return;
        }

        disposed = true;
        if (session != 0)
        {
            TF_CloseSession(session, status);
            TF_DeleteSession(session, status);
            session = 0;
        }

        TF_DeleteGraph(graph);
        TF_DeleteStatus(status);
    }

    private static Span<byte> Bytes(nint tensor) => new(TF_TensorData(tensor), checked((int)TF_TensorByteSize(tensor)));

    private static nint NewTensor(DataType type, long[] shape, ReadOnlySpan<byte> bytes)
    {
        var tensor = TF_AllocateTensor(type, shape, shape.Length, (nuint)bytes.Length);
        bytes.CopyTo(Bytes(tensor));
        return tensor;
    }

    private void Set(nint description, string name, object value)
    {
        switch (value)
        {
            case DataType type:
                TF_SetAttrType(description, name, type);
                break;
            case float number:
                TF_SetAttrFloat(description, name, number);
                break;
            case string text:
                var utf8 = Encoding.UTF8.GetBytes(text);
                TF_SetAttrString(description, name, utf8, (nuint)utf8.Length);
                break;
            case Shape shape:
                TF_SetAttrShape(description, name, shape.Sizes, shape.Sizes.Length);
                break;
            case Literal literal:
                var tensor = NewTensor(literal.Type, literal.Shape, literal.Bytes);
                TF_SetAttrTensor(description, name, tensor, status);
                TF_DeleteTensor(tensor);
                Check();
                break;
            default:
                throw new ArgumentException($"the attribute {name} cannot be a {value.GetType().Name}");
        }
    }

    private void Check()
    {
        if (TF_GetCode(status) != 0)
        {
            throw new InvalidOperationException(Marshal.PtrToStringUTF8(TF_Message(status)));
        }
    }

    [DllImport(Library)] private static extern nint TF_Version();
    [DllImport(Library)] private static extern nint TF_NewStatus();
    [DllImport(Library)] private static extern void TF_DeleteStatus(nint status);
    [DllImport(Library)] private static extern int TF_GetCode(nint status);
    [DllImport(Library)] private static extern nint TF_Message(nint status);

    [DllImport(Library)] private static extern nint TF_AllocateTensor(DataType type, long[] shape, int rank, nuint bytes);
    [DllImport(Library)] private static extern void TF_DeleteTensor(nint tensor);
    [DllImport(Library)] private static extern void* TF_TensorData(nint tensor);
    [DllImport(Library)] private static extern nuint TF_TensorByteSize(nint tensor);

    [DllImport(Library)] private static extern nint TF_NewGraph();
    [DllImport(Library)] private static extern void TF_DeleteGraph(nint graph);
    [DllImport(Library)] private static extern nint TF_NewOperation(nint graph, string type, string name);
    [DllImport(Library)] private static extern void TF_AddInput(nint description, Output input);
    [DllImport(Library)] private static extern void TF_AddControlInput(nint description, nint operation);
    [DllImport(Library)] private static extern void TF_SetAttrType(nint description, string name, DataType value);
    [DllImport(Library)] private static extern void TF_SetAttrFloat(nint description, string name, float value);
    [DllImport(Library)] private static extern void TF_SetAttrString(nint description, string name, byte[] value, nuint length);
    [DllImport(Library)] private static extern void TF_SetAttrShape(nint description, string name, long[] shape, int rank);
    [DllImport(Library)] private static extern void TF_SetAttrTensor(nint description, string name, nint tensor, nint status);
    [DllImport(Library)] private static extern nint TF_FinishOperation(nint description, nint status);

    [DllImport(Library)]
    private static extern void TF_AddGradients(
        nint graph, Output[] ys, int yCount, Output[] xs, int xCount, Output[]? seeds, nint status, [Out] Output[] gradients);

    [DllImport(Library)] private static extern nint TF_NewSessionOptions();
    [DllImport(Library)] private static extern void TF_DeleteSessionOptions(nint options);
    [DllImport(Library)] private static extern void TF_SetConfig(nint options, byte[] config, nuint length, nint status);
    [DllImport(Library)] private static extern nint TF_NewSession(nint graph, nint options, nint status);
    [DllImport(Library)] private static extern void TF_CloseSession(nint session, nint status);
    [DllImport(Library)] private static extern void TF_DeleteSession(nint session, nint status);

    [DllImport(Library)]
    private static extern void TF_SessionRun(
        nint session, nint options, Output* inputs, nint* inputValues, int inputCount,
        Output* outputs, nint* outputValues, int outputCount, nint* targets, int targetCount, nint metadata, nint status);
}
