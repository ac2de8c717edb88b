#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using Tensorflow;
using Tensorflow.Framework;
using Tensorflow.NumPy;

/// <summary>Records the variables of a TensorFlow.NET model, under their own names.</summary>
public abstract class VariableRecorder
{
    private readonly Dictionary<string, Array> _slots = new();

    private protected VariableRecorder(Recorder recorder, IEnumerable<IVariableV1> variables)
    {
        Recorder = recorder;
        Variables = TfVariables.Named(variables);
        if (Variables.Count == 0)
        {
            throw new ArgumentException("there are no variables to record; build the model first");
        }
    }

    private protected Recorder Recorder { get; }

    private protected List<(string Name, IVariableV1 Variable)> Variables { get; }

    /// <summary>Sets the variables from a file that <c>tfmirror weights</c> saved.</summary>
    public void LoadWeights(string path) => TfVariables.Load(path, Variables, Write);

    /// <summary>Stores the final weights, so that the last update is checked too, and closes.</summary>
    public void Finish() => Recorder.Finish(Weights());

    /// <summary>The copy is good until the next one to the same slot, which reuses its memory.</summary>
    private protected ShapedArray Copy(NDArray array, string slot) => TfArrays.Copy(array, _slots, slot);

    // An embedding's gradient comes as rows and their indices.
    private protected static Tensor? Dense(Tensor? gradient) =>
        gradient?.Tag is IndexedSlices rows ? IndexedSlices._indexed_slices_to_tensor(rows) : gradient;

    private protected abstract IEnumerable<NDArray> ReadVariables();

    private protected abstract void Write(IVariableV1 variable, NDArray values);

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

    private protected void Record(
        ShapedArray? inputs, ShapedArray? targets, NamedArrays weights, NDArray loss,
        NamedArrays gradients, ShapedArray? sampleWeights, NamedArrays? layers = null)
    {
        if (loss.dtype == TF_DataType.TF_FLOAT)
        {
            Recorder.Step(inputs!, targets, weights, (float)Number(loss), gradients, sampleWeights, layers);
        }
        else
        {
            Recorder.Step(inputs!, targets, weights, Number(loss), gradients, sampleWeights, layers);
        }
    }

    private protected double Number(NDArray loss) => loss.size == 1
        ? Copy(loss, "loss").ToDoubles()[0]
        : throw new ArgumentException($"the loss must be one number, not {loss.size}");
}
