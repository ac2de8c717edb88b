// Attaches Recorder.cs to TensorFlow.NET 0.150. It needs the package TensorFlow.NET alone.
// `tfmirror init-recorder --tfnet` writes this file; docs/recorder.md in tfmirror is its manual.
#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Text.RegularExpressions;
using Tensorflow;
using Tensorflow.Framework;
using Tensorflow.Keras.Engine;
using Tensorflow.Keras.Losses;
using Tensorflow.NumPy;
using static Tensorflow.Binding;

/// <summary>Records the variables of a TensorFlow.NET model, under their own names.</summary>
public abstract class VariableRecorder
{
    private readonly Dictionary<string, Array> _slots = new();

    private protected VariableRecorder(Recorder recorder, IEnumerable<IVariableV1> variables)
    {
        Recorder = recorder;
        foreach (IVariableV1 variable in variables)
        {
            string stem = Regex.Replace(variable.Name, @":[0-9]+\z", ""), name = stem;
            for (int n = 2; Variables.Any(it => it.Name == name); n++)
            {
                name = $"{stem}_{n}";
            }
            Variables.Add((name, variable));
        }
        if (Variables.Count == 0)
        {
            throw new ArgumentException("there are no variables to record; build the model first");
        }
    }

    private protected Recorder Recorder { get; }

    private protected List<(string Name, IVariableV1 Variable)> Variables { get; } = new();

    /// <summary>Sets the variables from a file that <c>tfmirror weights</c> saved.</summary>
    public void LoadWeights(string path)
    {
        var start = new NamedArrays();
        foreach (var (name, variable) in Variables)
        {
            start[name] = new ShapedArray(new double[variable.shape.dims.Aggregate(1L, (a, b) => a * b)], variable.shape.dims);
        }
        Recorder.LoadWeights(path).CopyTo(start);
        foreach (var (name, variable) in Variables)
        {
            Assign(variable, start[name]);
        }
    }

    /// <summary>Stores the final weights, so that the last update is checked too, and closes.</summary>
    public void Finish() => Recorder.Finish(Weights());

    /// <summary>The copy is good until the next one to the same slot, which reuses its memory.</summary>
    private protected ShapedArray Copy(NDArray array, string slot) => new(
        array.dtype switch
        {
            TF_DataType.TF_FLOAT => Copy<float>(array, slot, Marshal.Copy),
            TF_DataType.TF_DOUBLE => Copy<double>(array, slot, Marshal.Copy),
            TF_DataType.TF_INT32 => Copy<int>(array, slot, Marshal.Copy),
            TF_DataType.TF_INT64 => Copy<long>(array, slot, Marshal.Copy),
            TF_DataType.TF_UINT8 or TF_DataType.TF_BOOL => Copy<byte>(array, slot, Marshal.Copy),
            var other => throw new NotSupportedException($"a tensor of {other} cannot be recorded"),
        },
        array.shape.dims);

    // An embedding's gradient comes as rows and their indices.
    private protected static Tensor? Dense(Tensor? gradient) =>
        gradient?.Tag is IndexedSlices rows ? IndexedSlices._indexed_slices_to_tensor(rows) : gradient;

    private protected abstract IEnumerable<NDArray> ReadVariables();

    private protected abstract void Write(IVariableV1 variable, NDArray values);

    private protected void Assign(IVariableV1 variable, ShapedArray values)
    {
        Array flat = variable.dtype.as_base_dtype() == TF_DataType.TF_DOUBLE ? values.ToDoubles() : values.ToFloats();
        Write(variable, new NDArray(flat, variable.shape));
    }

    private protected NamedArrays Weights() => Named("weights/", ReadVariables());

    private protected NamedArrays Named(string kind, IEnumerable<NDArray?> arrays)
    {
        var named = new NamedArrays();
        foreach (var (variable, array) in Variables.Zip(arrays))
        {
            named[variable.Name] = array is null ? null : Copy(array, kind + variable.Name);
        }
        return named;
    }

    private protected void Step(
        ShapedArray inputs, ShapedArray targets, NamedArrays weights, NDArray loss, NamedArrays gradients)
    {
        if (loss.dtype == TF_DataType.TF_FLOAT)
        {
            Recorder.Step(inputs, targets, weights, (float)Number(loss), gradients);
        }
        else
        {
            Recorder.Step(inputs, targets, weights, Number(loss), gradients);
        }
    }

    private protected double Number(NDArray loss) => loss.size == 1
        ? Copy(loss, "loss").ToDoubles()[0]
        : throw new ArgumentException($"the loss must be one number, not {loss.size}");

    private Array Copy<T>(NDArray array, string slot, Action<IntPtr, T[], int, int> copy)
    {
        int size = checked((int)array.size);
        if (_slots.GetValueOrDefault(slot) is not T[] values || values.Length != size)
        {
            _slots[slot] = values = new T[size];
        }
        copy(array.buffer, values, 0, size);
        GC.KeepAlive(array);
        return values;
    }
}

/// <summary>Runs and records the steps of a <c>sess.run</c> loop.</summary>
public sealed class SessionRecorder : VariableRecorder
{
    private readonly Session _session;
    private readonly Tensor _loss;
    private readonly Tensor[] _weights;
    private readonly Tensor?[] _gradients;

    /// <summary>Records the trainable variables, without their gradients.</summary>
    public SessionRecorder(Recorder recorder, Session session, Tensor loss)
        : this(recorder, session, loss, tf.trainable_variables().Select(it => Tuple.Create<Tensor, IVariableV1>(null!, it)).ToArray())
    {
    }

    /// <summary>Records the gradients and variables that <c>compute_gradients</c> returned.</summary>
    public SessionRecorder(Recorder recorder, Session session, Tensor loss, Tuple<Tensor, IVariableV1>[] gradients)
        : base(recorder, gradients.Select(it => it.Item2))
    {
        (_session, _loss) = (session, loss);
        _weights = Array.ConvertAll(gradients, it => it.Item2.AsTensor());
        _gradients = Array.ConvertAll(gradients, it => Dense(it.Item1));
    }

    /// <summary>Takes the place of <c>sess.run((train, loss), feeds)</c>, and returns the loss.</summary>
    /// <param name="train">The operation that updates the variables.</param>
    /// <param name="inputs">The placeholder of the inputs, and the batch.</param>
    /// <param name="targets">The placeholder of the targets, and the batch's targets.</param>
    /// <param name="others">Any other feeds, such as a learning rate.</param>
    public float Run(Operation train, FeedItem inputs, FeedItem targets, params FeedItem[] others)
    {
        FeedItem[] feeds = others.Prepend(targets).Prepend(inputs).ToArray();
        if (!Recorder.KeepsNextStep)
        {
            Recorder.Skip();
            return (float)Number(_session.run((train, _loss), feeds).Item2);
        }
        // Fetched together with `train`, the weights could be from before or after the update.
        NamedArrays weights = Weights();
        // The session drops a repeated fetch from its results, and two variables can share a gradient.
        var fetches = _gradients.OfType<object>().Append(_loss).Append(train)
            .Distinct<object>(ReferenceEqualityComparer.Instance).ToArray();
        NDArray[] results = _session.run(fetches, feeds);
        NDArray Result(Tensor fetch) => results[Array.FindIndex(fetches, it => ReferenceEquals(it, fetch))];
        NamedArrays gradients = Named("gradients/", _gradients.Select(it => it is null ? null : Result(it)));
        Step(Fed(inputs, "inputs"), Fed(targets, "targets"), weights, Result(_loss), gradients);
        return (float)Number(Result(_loss));
    }

    private protected override IEnumerable<NDArray> ReadVariables() => _session.run(_weights, Array.Empty<FeedItem>());

    // Given an NDArray, `assign` builds an operation for a resource, which a graph's variable is not.
    private protected override void Write(IVariableV1 variable, NDArray values) =>
        _session.run(variable.assign(tf.constant(values)));

    private ShapedArray Fed(FeedItem feed, string slot) => feed.Value switch
    {
        Array array => array,
        Tensor tensor => Copy(tensor as NDArray ?? tensor.numpy(), slot),
        _ => throw new ArgumentException("a batch must be fed as an NDArray or an array"),
    };
}

/// <summary>
/// Records <c>model.fit</c>, as one of its callbacks. A callback sees neither the batch nor the
/// gradients, and only a running mean of the loss. So this one slices each batch itself, which
/// needs <c>shuffle: false</c>, and computes the compiled loss and its gradients a second time.
/// </summary>
public sealed class FitRecorder : VariableRecorder, ICallback
{
    // Far above what rounding does to a running mean, and far below what another batch does.
    private const double MeanTolerance = 1e-4;

    private readonly IModel _model;
    private readonly Tensor _inputs;
    private readonly Tensor _targets;
    private readonly int _batchSize;
    private (Tensor Inputs, Tensor Targets, NamedArrays Weights, NDArray Loss, NamedArrays Gradients)? _begun;
    private float _lossSum;
    private long _rowsSeen;

    /// <summary>Give it the model, data and batch size that <c>fit</c> gets.</summary>
    public FitRecorder(Recorder recorder, IModel model, NDArray x, NDArray y, int batchSize = 32)
        : base(recorder, model.Layers.SelectMany(layer => layer.Weights).Concat(model.Weights).Distinct())
    {
        if (batchSize < 1)
        {
            throw new ArgumentOutOfRangeException(nameof(batchSize), $"batchSize is {batchSize}; it must be at least 1");
        }
        (_model, _inputs, _targets, _batchSize) = (model, x, y, batchSize);
    }

    Dictionary<string, List<float>> ICallback.history { get; set; } = new();

    void ICallback.on_epoch_begin(int epoch) => (_lossSum, _rowsSeen) = (0, 0);

    void ICallback.on_train_batch_begin(long step)
    {
        if (!Recorder.KeepsNextStep)
        {
            Recorder.Skip();
            return;
        }
        long start = step * _batchSize, stop = Math.Min(start + _batchSize, _inputs.shape[0]);
        if (start >= stop)
        {
            throw OtherBatches($"fit has a batch {step}, which is past the end of the data");
        }
        var rows = new Slice((int)start, (int)stop);
        Tensor x = _inputs[rows], y = _targets[rows];
        NamedArrays weights = Weights();
        var (loss, gradients) = Evaluate(x, y);
        _begun = (x, y, weights, loss, gradients);
    }

    void ICallback.on_train_batch_end(long end_step, Dictionary<string, float> logs)
    {
        // With validation data, fit ends each epoch's last batch twice.
        if (_begun is not var (x, y, weights, loss, gradients))
        {
            return;
        }
        _begun = null;
        _lossSum += (float)Number(loss) * x.shape[0];
        _rowsSeen += x.shape[0];
        float mean = _lossSum / _rowsSeen;
        if (logs.TryGetValue("loss", out float reported) && Math.Abs(reported - mean) > MeanTolerance * Math.Abs(mean))
        {
            throw OtherBatches(FormattableString.Invariant(
                $"at batch {end_step}, fit's mean loss is {reported}, and the batches in their order give {mean}"));
        }
        Step(Copy(x.numpy(), "inputs"), Copy(y.numpy(), "targets"), weights, loss, gradients);
    }

    private protected override IEnumerable<NDArray> ReadVariables() => Variables.Select(it => it.Variable.numpy());

    private protected override void Write(IVariableV1 variable, NDArray values) => variable.assign(values);

    private (NDArray Loss, NamedArrays Gradients) Evaluate(Tensor x, Tensor y)
    {
        static Tensor AsFitGivesIt(Tensor rows) => rows.shape.ndim == 1 ? tf.expand_dims(rows, -1) : rows;

        // A pass in training mode moves batch statistics, and recording must not change the training.
        var statistics = _model.NonTrainableWeights.ConvertAll(it => (Variable: it, Values: it.numpy()));
        List<IVariableV1> trainable = _model.TrainableVariables;
        using var tape = tf.GradientTape();
        Tensor loss = CompiledLoss().Call(AsFitGivesIt(y), _model.Apply(AsFitGivesIt(x), training: true));
        Tensor[] gradients = tape.gradient(loss, trainable);
        foreach (var (variable, values) in statistics)
        {
            Write(variable, values);
        }
        return (loss.numpy(), Named("gradients/", Variables
            .Select(it => trainable.IndexOf(it.Variable))
            .Select(i => i < 0 ? null : Dense(gradients[i])?.numpy())));
    }

    // The model keeps its loss private, and `compile` may have chosen another than it was asked for.
    private ILossFunc CompiledLoss()
    {
        for (Type? type = _model.GetType(); type is not null; type = type.BaseType)
        {
            if (type.GetField("loss", BindingFlags.Instance | BindingFlags.NonPublic)?.GetValue(_model) is ILossFunc loss)
            {
                return loss;
            }
        }
        throw new NotSupportedException("the model's compiled loss was not found; FitRecorder knows TensorFlow.Keras 0.15");
    }

    private static InvalidOperationException OtherBatches(string evidence) => new(
        $"FitRecorder cannot follow this fit: {evidence}. Call fit with shuffle: false, with the recorder's "
        + "data and batch size, and without validation_split, sample or class weights, or dropout.");

    void ICallback.on_train_begin() { }
    void ICallback.on_train_end() { }
    void ICallback.on_epoch_end(int epoch, Dictionary<string, float> epoch_logs) { }
    void ICallback.on_predict_begin() { }
    void ICallback.on_predict_batch_begin(long step) { }
    void ICallback.on_predict_batch_end(long end_step, Dictionary<string, Tensors> logs) { }
    void ICallback.on_predict_end() { }
    void ICallback.on_test_begin() { }
    void ICallback.on_test_end(Dictionary<string, float> logs) { }
    void ICallback.on_test_batch_begin(long step) { }
    void ICallback.on_test_batch_end(long end_step, Dictionary<string, float> logs) { }
}
